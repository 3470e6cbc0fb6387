package main

import (
	"cmp"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/synth"
)

func synthCommand() *cli.Command {
	return &cli.Command{
		Name: "synth", Usage: "make training data", Action: chooseCommand,
		UsageText: "forage synth demos --data musique_train.jsonl --out demos.jsonl",
		Subcommands: []*cli.Command{{
			Name: "demos", Usage: "write episodes for sft, from gold evidence and real searches",
			UsageText: "forage synth demos --data musique_train.jsonl --out demos.jsonl",
			Flags:     pipelineFlags(indexFlag(), warmStartFlag()),
			Action:    withSession(synthDemos),
		}, {
			Name: "queries", Usage: "write StepSearch's reference queries for each hop",
			UsageText: "forage synth queries --model Qwen/Qwen2.5-7B-Instruct --data musique_train.jsonl --index a.idx --index b.idx --out keys.jsonl",
			Flags: pipelineFlags(
				&cli.StringFlag{Name: "model", Usage: "the writer, unless chat.model names one: a hub `NAME`, a checkpoint's folder or a run"},
				&cli.StringSliceFlag{Name: "index", Usage: indexUsage + "; repeat it for more", KeepSpace: true}),
			Action: withSession(synthQueries),
		}, {
			Name: "questions", Usage: "write S3-R1's new questions, from the evidence of those that a model finds hard",
			UsageText: "forage synth questions --model runs/a --set chat.model=Qwen/Qwen2.5-7B-Instruct --data musique_train.jsonl --out new.jsonl",
			Flags:     pipelineFlags(modelFlag(), indexFlag()),
			Action:    withSession(synthQuestions),
		}, {
			Name: "simulator", Usage: "write a model's real searches, judged useful or noisy, for sft to tune ZeroSearch's simulator on",
			UsageText: "forage synth simulator --model runs/warm --set chat.model=Qwen/Qwen2.5-7B-Instruct --data train.jsonl --index wiki.idx --out searches.jsonl",
			Flags:     pipelineFlags(modelFlag(), indexFlag()),
			Action:    withSession(synthSimulator),
		}},
	}
}

func synthDemos(c *cli.Context, s *session) error {
	p, err := s.startPipeline(c)
	if err != nil {
		return err
	}
	p.Progress = progress("Searching", len(p.tasks))
	y, err := p.Demonstrations(s.ctx, p.tasks, p.searched[0].Searcher, p.settings.Recipe == recipe.SearchMaster)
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
	} else if writer, err := s.findWriter(p.settings); err != nil {
		return err
	} else if err := s.hire(p, writer); err != nil {
		return err
	}
	var searchers []search.Searcher
	for _, searched := range p.searched {
		searchers = append(searchers, searched.Searcher)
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
	writer, err := s.findWriter(p.settings)
	if err != nil {
		return err
	}
	anchors, err := s.mineAnchors(p)
	if err != nil {
		return err
	}
	if err := s.hire(p, writer); err != nil {
		return err
	}
	p.Progress = progress("Writing questions", len(anchors.Kept))
	y, err := p.NewQuestions(s.ctx, anchors.Kept, p.searched[0].Searcher)
	if err != nil {
		return err
	}
	y.Dropped, y.Stages = append(anchors.Dropped, y.Dropped...), append(anchors.Stages, y.Stages...)
	return finish(c, p, y, "new questions")
}

// mineAnchors frees the policy's memory before the writer is loaded.
func (s *session) mineAnchors(p *pipeline) (y synth.Yield[*rollout.Task], err error) {
	defer s.unwind(len(s.cleanups))
	policy, err := s.loadPolicy(p)
	if err != nil {
		return y, err
	}
	p.Progress = progress("Playing the questions", len(p.tasks))
	return p.Anchors(s.ctx, p.tasks, policy)
}

func synthSimulator(c *cli.Context, s *session) error {
	p, err := s.startPipeline(c)
	if err != nil {
		return err
	}
	if p.settings.Model == "" {
		return usagef(c, "--model is required")
	}
	if p.Label = demoJudge; p.settings.Judge.Kind == judge.Chat {
		labeller, err := s.findWriter(p.settings)
		if err == nil {
			err = cmp.Or(s.shareDevices(p.settings), s.hire(p, labeller))
		}
		if err != nil {
			return err
		}
	}
	policy, err := s.loadPolicy(p)
	if err != nil {
		return err
	}
	p.Progress = progress("Playing and judging", len(p.tasks))
	y, err := p.Searches(s.ctx, p.tasks, policy, judgeOf(p.settings, p.Writer), p.settings.Simulator)
	if err != nil {
		return err
	}
	return finish(c, p, y, "searches")
}
