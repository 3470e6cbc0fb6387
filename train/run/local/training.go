package local

import (
	"cmp"
	"context"
	"strings"

	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/run"
)

// loaded is a run whose models are in memory.
type loaded struct {
	*inputs
	machine     *Machine
	policy      *model.Model
	asked       asked
	askTeacher  scoreFunc
	isPublished bool // the servers have the policy's latest update
}

// asked is the second model as a run asks it. It is empty if there is none.
type asked struct {
	client *chat.Client
	model  *model.Model // if it has an engine of its own
}

// loadRun loads the models, from a checkpoint if one is named, and compiles all their programs.
func (m *Machine) loadRun(ctx context.Context, in *inputs, stored recipe.Settings, checkpoint string) (*run.Models, error) {
	m.note("%s", in.plan.Summary())
	trustHooks(stored)
	options := in.plan.Options
	options.Training.Resume = checkpoint
	policy, err := m.load(m.main, in.checkpoint, options)
	if err != nil {
		return nil, err
	}
	m.note("Model: %s in %s; compiling", stored.Model, stored.Engine.Precision)
	second, err := m.loadSecond(in, stored, policy)
	if err != nil {
		return nil, err
	}
	askTeacher, err := m.loadTeacher(in)
	if err != nil {
		return nil, err
	}
	l := &loaded{inputs: in, machine: m, policy: policy, asked: second, askTeacher: askTeacher}
	loop, err := l.newLoop()
	if err != nil {
		return nil, err
	}
	if err := l.warmUp(ctx, loop.UpdateObjective()); err != nil {
		return nil, err
	}
	var evaluate func(context.Context, eval.Job) (eval.Result, error)
	if in.heldOut != nil {
		evaluate = l.evaluate
	}
	return &run.Models{Loop: loop, Save: policy.Save, Evaluate: evaluate, EndStep: l.endStep, Finish: l.finish}, nil
}

func (m *Machine) loadSecond(in *inputs, s recipe.Settings, policy *model.Model) (asked, error) {
	switch second := in.second; {
	case second == nil:
		return asked{}, nil
	case asksReference(s):
		m.note("Asking the reference model, which is the policy as it started")
		if err := policy.WarmUpFrozen(); err != nil {
			return asked{}, err
		}
		client, err := second.localClient(policy.Frozen(), cmp.Or(s.Chat.Context, s.Episode.Context), s.Chat)
		return asked{client: client}, err
	case second.server != nil:
		m.note("Asking %s", second.name)
		client, err := second.client(second.server, s.Chat)
		return asked{client: client}, err
	default:
		m.note("Asking %s", second.name)
		own, err := m.load(m.secondDevices(), second.checkpoint, in.plan.Helper)
		if err != nil {
			return asked{}, err
		}
		if err := own.WarmUpSampling(); err != nil {
			return asked{}, err
		}
		client, err := second.localClient(own, in.plan.Helper.Context, s.Chat)
		return asked{client: client, model: own}, err
	}
}

// envOn returns an environment in which the policy searches a corpus.
func (l *loaded) envOn(corpus Corpus) *rollout.Env {
	if l.servers != nil {
		return l.prompter.env(l.servers, corpus.Searcher)
	}
	return l.prompter.env(l.policy, corpus.Searcher)
}

func (l *loaded) newLoop() (*train.Loop, error) {
	var verdicts judge.Judge
	if l.settings.Needs().Judge {
		verdicts = judgeOf(l.settings, l.asked.client)
	}
	loop, err := l.prepared.NewLoop(recipe.Wiring{
		Env:     l.envOn(l.data.corpus),
		Learner: l.policy,
		Critic:  l.policy,
		Helpers: &recipe.Helpers{Chat: l.asked.client, Judge: verdicts, Reward: l.rewardHook},
		Publish: l.publish,
		Teacher: l.askTeacher,
	})
	if err != nil {
		return nil, err
	}
	loop.Recipe = l.counting(loop.Recipe) // which wraps the method's Collect and Report
	return loop, nil
}

func (l *loaded) warmUp(ctx context.Context, objective lm.Objective) error {
	if err := l.warmUpSampling(ctx); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := l.policy.WarmUpTraining(objective); err != nil {
		return err
	}
	return ctx.Err()
}

func (l *loaded) warmUpSampling(ctx context.Context) error {
	if l.settings.Needs().Demonstrations {
		return nil
	}
	l.machine.note("An action stops at %s, whose ids are %v", describeStops(l.envOn(l.data.corpus).Stops()), l.checkpoint.EndTokens)
	if l.servers != nil {
		return l.verifyServers(ctx)
	}
	return l.policy.WarmUpSampling()
}

func describeStops(stops []string) string {
	if len(stops) == 0 {
		return "an end token"
	}
	return strings.Join(stops, " or ") + ", or at an end token"
}

func (l *loaded) endStep(metrics train.Metrics) {
	l.isPublished = false
	l.forgetPrefixes()
	l.measure(metrics)
}

// forgetPrefixes empties the caches. A resumed run starts with nothing cached, and is to match this one.
func (l *loaded) forgetPrefixes() {
	l.policy.Forget()
	if l.settings.Deterministic && l.asked.model != nil {
		l.asked.model.Forget()
	}
}

func (l *loaded) evaluate(ctx context.Context, job eval.Job) (eval.Result, error) {
	if err := l.publish(ctx); err != nil {
		return eval.Result{}, err
	}
	defer l.forgetPrefixes()
	done, end := l.machine.options.Progress("Held-out scoring", len(l.heldOut.tasks))
	defer end()
	job.Done = done
	return job.Run(ctx, l.envOn(l.heldOut.corpus), l.heldOut.tasks)
}

// finish fails a run in which too many requests to the second model failed.
func (l *loaded) finish() (note string, err error) {
	if l.asked.client == nil {
		return "", nil
	}
	return describeUsage(l.second.name, l.asked.client.Usage()), l.asked.client.Check()
}
