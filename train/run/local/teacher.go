package local

import (
	"bytes"
	"context"
	"slices"

	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/recipe"
)

// teacherOf is stretched as the policy is, since it reads the same episodes.
func teacherOf(s recipe.Settings) wanted { return wanted{name: s.Teacher.Model, yarn: s.YaRN} }

// findTeacher returns nil if the settings name none.
func (m *Machine) findTeacher(ctx context.Context, s recipe.Settings, policy *model.Checkpoint, find finder) (*model.Checkpoint, error) {
	if s.Teacher.Model == "" {
		return nil, nil
	}
	teacher, err := m.findCheckpoint(ctx, teacherOf(s), find)
	if err != nil {
		return nil, err
	}
	ours, theirs := spellingsOf(policy.Tokenizer), spellingsOf(teacher.Tokenizer)
	if !slices.EqualFunc(ours, theirs, bytes.Equal) {
		id := 0
		for id < min(len(ours), len(theirs)) && bytes.Equal(ours[id], theirs[id]) {
			id++
		}
		return nil, usage.Errorf("teacher.model %s has another tokenizer than %s, so it cannot score that model's tokens: "+
			"they have %d and %d tokens, and first differ at the id %d", s.Teacher.Model, s.Model, len(theirs), len(ours), id)
	}
	return teacher, checkTeacherContext(s, teacher.Architecture)
}

// outlineTeacher is findTeacher from a config alone.
func (m *Machine) outlineTeacher(ctx context.Context, s recipe.Settings) (*model.Architecture, error) {
	if s.Teacher.Model == "" {
		return nil, nil
	}
	teacher, err := findModel(ctx, m, teacherOf(s), model.Finder.Architecture)
	if err != nil {
		return nil, err
	}
	return &teacher, checkTeacherContext(s, teacher)
}

func checkTeacherContext(s recipe.Settings, teacher model.Architecture) error {
	if s.Episode.Context > teacher.MaxContext() {
		return usage.Errorf("episode.context is %d, but teacher.model %s was made for at most %d tokens: lower it",
			s.Episode.Context, s.Teacher.Model, teacher.MaxContext())
	}
	return nil
}

type scoreFunc = func(ctx context.Context, batch []lm.Sequence, temperature float64) ([][]float32, error)

// loadTeacher returns nil if there is none.
func (m *Machine) loadTeacher(in *inputs) (scoreFunc, error) {
	if in.teacher == nil {
		return nil, nil
	}
	m.note("Teacher: %s", in.settings.Teacher.Model)
	teacher, err := m.load(m.main, in.teacher, in.plan.Teacher)
	if err != nil {
		return nil, err
	}
	score := func(ctx context.Context, batch []lm.Sequence, temperature float64) ([][]float32, error) {
		return teacher.Score(ctx, batch, lm.Policy, temperature)
	}
	return score, teacher.WarmUpScoring()
}
