package recipe

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/dustin/go-humanize/english"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/judge"
)

// A Method is a way to train, which the setting recipe chooses by name. Only Name and Build are required.
// It describes the method whatever the run; the train.Recipe that it builds is bound to one run's models.
type Method struct {
	Name string
	// Preset changes the defaults, before the user's settings are applied. It may also add settings, in Settings.Custom.
	// The bare defaults have no KL term, entropy bonus or warm-up: to start from Search-R1's, call PresetSearchR1 first.
	Preset func(s *Settings, gpu bool)
	// Needs says what a run must load. If it is nil, that is questions and a corpus.
	// What the settings themselves call for is added: a reference model, a critic, and a judge's model.
	Needs func(Settings) Needs
	// Validate refuses settings or data that the method cannot train with, before any weights are loaded.
	Validate func(Inputs) error
	// Build wires the method to the models, once they are loaded.
	Build func(Builder) (train.Recipe, error)
}

// Needs says what a run must be given.
type Needs struct {
	Questions      bool // the setting data names files of questions
	Corpus         bool // an index or a retriever to search
	Judge          bool
	Chat           bool // a second model, to judge or to simulate searches
	Reference      bool
	Critic         bool
	Demonstrations bool // the setting data names episodes to imitate, and nothing is sampled
	Simulator      bool // the second model answers the searches
	SelfPlay       bool // the policy writes its own questions, from the documents of an index
	Branching      bool // a group is several actions from one history, and not several whole episodes
}

var (
	registry sync.RWMutex
	methods  = []Method{searchR1, s3R1, stepSearch, slate, zeroSearch, searchMaster, supervised}
)

// Register adds a method to those of this program. Like sql.Register, it panics at a mistake in the program itself.
func Register(m Method) {
	if err := m.check(); err != nil {
		panic(fmt.Sprintf("recipe.Register(%q): %v", m.Name, err))
	}
	registry.Lock()
	defer registry.Unlock()
	methods = append(methods, m)
}

func (m Method) check() error {
	if m.Name == "" || m.Build == nil {
		return errors.New("a method needs a Name and a Build")
	}
	if _, isTaken := methodNamed(m.Name); isTaken {
		return errors.New("another method has that name")
	}
	return checkCustom(m.defaults(false).Custom)
}

func allMethods() []Method {
	registry.RLock()
	defer registry.RUnlock()
	return methods
}

func methodNamed(name string) (m Method, isKnown bool) {
	all := allMethods()
	i := slices.IndexFunc(all, func(m Method) bool { return m.Name == name })
	if i < 0 {
		return Method{}, false
	}
	return all[i], true
}

func (s Settings) method() (Method, error) {
	m, isKnown := methodNamed(s.Recipe)
	if !isKnown && (Credit{Estimator: s.Recipe}).estimator() != nil {
		return m, fmt.Errorf("unknown recipe %q: that is an advantage estimator, so set credit.estimator=%[1]s", s.Recipe)
	}
	if !isKnown {
		return m, fmt.Errorf("unknown recipe %q: use %s. A method that was written outside Forage is trained by its own program",
			s.Recipe, english.WordSeries(Names(), "or"))
	}
	return m, nil
}

// Names lists the methods of reinforcement learning.
func Names() (names []string) {
	for _, m := range allMethods() {
		if !m.needs(m.defaults(false)).Demonstrations {
			names = append(names, m.Name)
		}
	}
	return names
}

func (m Method) defaults(gpu bool) Settings {
	s := defaults(gpu)
	s.Recipe = m.Name
	if m.Preset != nil {
		m.Preset(&s, gpu)
	}
	return s
}

// Needs follows from the method, the reward and the loss.
func (s Settings) Needs() Needs {
	m, _ := methodNamed(s.Recipe) // Load refuses an unknown one
	return m.needs(s)
}

func (m Method) needs(s Settings) Needs {
	n := Needs{Questions: true, Corpus: true}
	if m.Needs != nil {
		n = m.Needs(s)
	}
	n.Reference = n.Reference || s.Loss.KL != 0
	if n.Demonstrations {
		return n
	}
	n.Critic = n.Critic || s.Credit.Estimator == ppo
	n.Judge = n.Judge || s.Reward.Judge.asks()
	n.Chat = n.Chat || n.Simulator || n.Judge && s.Judge.Kind == judge.Chat
	return n
}
