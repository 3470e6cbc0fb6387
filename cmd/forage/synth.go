package main

import (
	"github.com/urfave/cli/v2"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/synth"
)

func synthCommand() *cli.Command {
	return &cli.Command{
		Name: "synth", Usage: "make training data", Action: chooseCommand,
		Subcommands: []*cli.Command{{
			Name: "demos", Usage: "write episodes for sft, from gold evidence and real searches",
			UsageText: "forage synth demos --data musique_train.jsonl --out demos.jsonl",
			Flags:     pipelineFlags(indexFlag()),
			Action:    withSession(synthDemos),
		}, {
			Name: "queries", Usage: "write StepSearch's reference queries for each hop",
			UsageText: "forage synth queries --model Qwen/Qwen2.5-7B-Instruct --data musique_train.jsonl --index a.idx --index b.idx --out keys.jsonl",
			Flags: pipelineFlags(
				&cli.StringFlag{Name: "model", Usage: "the writer, unless chat.model names one: a hub `NAME`, a checkpoint's folder or a run"},
				&cli.StringSliceFlag{Name: "index", Usage: "an index `DIR` to try the queries on; repeat it for more", KeepSpace: true}),
			Action: withSession(synthQueries),
		}, {
			Name: "questions", Usage: "write S3-R1's new questions, from the evidence of those that a model finds hard",
			UsageText: "forage synth questions --model runs/a --set chat.model=Qwen/Qwen2.5-7B-Instruct --data musique_train.jsonl --out new.jsonl",
			Flags:     pipelineFlags(modelFlag(), indexFlag()),
			Action:    withSession(synthQuestions),
		}},
	}
}

func synthDemos(c *cli.Context, s *session) error {
	p, err := s.startPipeline(c)
	if err != nil {
		return err
	}
	p.Progress = progress("Searching", len(p.tasks))
	y, err := p.Demonstrations(s.ctx, p.tasks, p.searched[0])
	if err != nil {
		return err
	}
	return finish(c, p, y, "demonstrations")
}

func synthQueries(c *cli.Context, s *session) error {
	p, err := s.startPipeline(c, c.StringSlice("index")...)
	if err != nil {
		return err
	}
	if p.settings.Model == "" && p.settings.Chat.Model == "" {
		note("No model is named, so each hop's only query is its own text.")
	} else if writer, err := s.findHelper(p.settings); err != nil {
		return err
	} else if err := p.hire(writer); err != nil {
		return err
	}
	var searchers []search.Searcher
	for _, searched := range p.searched {
		searchers = append(searchers, searched)
	}
	p.Progress = progress("Writing queries", len(p.tasks))
	y, err := p.SearchKeys(s.ctx, p.tasks, searchers)
	if err != nil {
		return err
	}
	return finish(c, p, y, "questions with keys")
}

func synthQuestions(c *cli.Context, s *session) error {
	p, err := s.startPipeline(c)
	if err != nil {
		return err
	}
	if p.settings.Model == "" {
		return usagef(c, "--model is required")
	}
	writer, err := s.findHelper(p.settings)
	if err != nil {
		return err
	}
	anchors, err := s.mineAnchors(p)
	if err != nil {
		return err
	}
	if err := p.hire(writer); err != nil {
		return err
	}
	p.Progress = progress("Writing questions", len(anchors.Kept))
	y, err := p.NewQuestions(s.ctx, anchors.Kept, p.searched[0])
	if err != nil {
		return err
	}
	y.Dropped, y.Stages = append(anchors.Dropped, y.Dropped...), append(anchors.Stages, y.Stages...)
	return finish(c, p, y, "new questions")
}

// mineAnchors frees the policy's memory before the writer is loaded.
func (s *session) mineAnchors(p *pipeline) (y synth.Yield[*rollout.Task], err error) {
	defer s.unwind(len(s.cleanups))
	checkpoint, env, err := s.findModel(&p.settings)
	if err != nil {
		return y, err
	}
	identity, err := checkpoint.Fingerprint()
	if err != nil {
		return y, err
	}
	env.Searcher = p.searched[0]
	if env.Sampler, err = s.load(checkpoint, p.settings, nil); err != nil {
		return y, err
	}
	p.Progress = progress("Playing the questions", len(p.tasks))
	return p.Anchors(s.ctx, p.tasks, synth.Policy{Env: env, Cache: p.settings.Chat.Cache, Identity: identity + p.searched[0].Fingerprint()})
}
