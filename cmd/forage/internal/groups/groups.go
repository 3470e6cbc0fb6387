// Package groups compares methods that were each run on several seeds. docs/comparing.md describes it.
package groups

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/forage/forage/internal/curves"
	"github.com/forage/forage/internal/table"
	"github.com/forage/forage/internal/usage"
)

// A Comparison holds the groups. The first is the baseline.
type Comparison struct {
	// Warnings grows as the groups are read, scored and plotted.
	Warnings []string

	groups []*group
}

type group struct {
	name    string
	members []member
	results []string
	runs    []curves.Run
}

// A member is a file or a run, under the name by which it was given.
type member struct {
	path string
	info os.FileInfo
}

// Open finds the members of the groups, each given as NAME=PATH. Those with one name are one group.
func Open(specs []string) (*Comparison, error) {
	c := &Comparison{}
	for _, spec := range specs {
		name, paths, err := split(spec)
		if err != nil {
			return nil, err
		}
		g, err := c.named(name)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			if err := c.add(g, path); err != nil {
				return nil, err
			}
		}
	}
	for _, g := range c.groups {
		c.checkRuns(g, g.runs)
	}
	return c, nil
}

func (c *Comparison) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(c.Warnings, text) {
		c.Warnings = append(c.Warnings, text)
	}
}

// split cuts at the = after which something exists, since a name and a path may both hold one.
func split(spec string) (name string, paths []string, err error) {
	var tried []string
	for at, r := range spec {
		if r != '=' || table.OneLine(spec[:at]) == "" || at == len(spec)-1 {
			continue
		}
		tried = append(tried, fmt.Sprintf("%q", spec[at+1:]))
		found := find(spec[at+1:])
		if found != nil && paths != nil {
			return "", nil, usage.Errorf("the group %q could be named %q or %q, since both paths exist: rename one", spec, name, spec[:at])
		}
		if found != nil {
			name, paths = spec[:at], found
		}
	}
	switch {
	case tried == nil:
		return "", nil, usage.Errorf("the group %q is not NAME=PATH: write it as in --group 'ppo=runs/ppo-*', with the quotes", spec)
	case paths == nil:
		return "", nil, fmt.Errorf("the group %q is empty: no file or run matches %s", spec, strings.Join(tried, " or "))
	}
	return name, paths, nil
}

// find takes a path that exists as it is, even if it looks like a pattern.
func find(pattern string) []string {
	home, err := os.UserHomeDir()
	if rest, isAtHome := strings.CutPrefix(pattern, "~/"); isAtHome && err == nil { // which a shell leaves alone within quotes
		pattern = filepath.Join(home, rest)
	}
	pattern = filepath.Clean(pattern) // Glob matches nothing with a final slash
	if _, err := os.Lstat(pattern); err == nil {
		return []string{pattern}
	}
	paths, _ := filepath.Glob(pattern) // one that is malformed matches nothing
	return paths
}

func (c *Comparison) named(name string) (*group, error) {
	for _, g := range c.groups {
		if g.name == name {
			return g, nil
		}
		if table.OneLine(g.name) == table.OneLine(name) {
			return nil, usage.Errorf("the groups %q and %q would look the same in a table: rename one", g.name, name)
		}
	}
	g := &group{name: name}
	c.groups = append(c.groups, g)
	return g, nil
}

func (c *Comparison) add(g *group, path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	for _, other := range c.groups {
		i := slices.IndexFunc(other.members, func(m member) bool { return os.SameFile(m.info, info) })
		if i >= 0 && other == g {
			return fmt.Errorf("the group %q has %s twice, the second time as %s: give each seed once", g.name, other.members[i].path, path)
		}
		if i >= 0 {
			c.warn("%s is in both %q and %q", path, other.name, g.name)
		}
	}
	g.members = append(g.members, member{path, info})
	if !info.IsDir() {
		g.results = append(g.results, path)
		return nil
	}
	if !curves.IsRun(path) {
		return fmt.Errorf("%s is a folder but not a run: give runs, or files that forage eval --out wrote", path)
	}
	r, err := curves.Read(path)
	if err != nil {
		return err
	}
	if step := r.FirstLostStep(); step > 0 {
		c.warn("the log of %s is damaged: it lacks step %d", path, step)
	}
	g.runs = append(g.runs, r)
	return nil
}

// checkRuns warns of runs that are not one experiment on different seeds, as when --seed was forgotten or a pattern matches too much.
func (c *Comparison) checkRuns(g *group, runs []curves.Run) {
	for i, r := range runs {
		if same := slices.IndexFunc(runs[:i], func(other curves.Run) bool { return other.Seed == r.Seed }); same >= 0 {
			c.warn("in %q, %s and %s both have the seed %s, so the spread may be too small", g.name, here(runs[same]), here(r), r.Seed)
		}
		if changes := runs[0].Changes(r); len(changes) > 0 {
			c.warn("in %q, %s and %s differ in more than the seed: %s", g.name, here(runs[0]), here(r), strings.Join(changes, ", "))
		}
	}
}

// here names a run in one way, whether it was given or found by the absolute path in a file of results.
func here(r curves.Run) string {
	folder, _ := os.Getwd() // without which the path stays as it is
	if path, err := filepath.Rel(folder, r.Dir); err == nil && filepath.IsLocal(path) {
		return path
	}
	return r.Dir
}
