package local

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"reflect"
	"runtime/debug"
	"strings"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/shards"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run"
)

// manifestOf hashes a run's inputs.
func (m *Machine) manifestOf(ctx context.Context, in *inputs) (run.Manifest, error) {
	policyHash, err := in.checkpoint.Fingerprint()
	if err != nil {
		return run.Manifest{}, err
	}
	files, err := describeFiles(ctx, in.data.sets...)
	if err != nil {
		return run.Manifest{}, err
	}
	heldOut, err := in.describeHeldOut(ctx)
	if err != nil {
		return run.Manifest{}, err
	}
	second, err := in.describeSecond()
	if err != nil {
		return run.Manifest{}, err
	}
	teacher, err := in.describeTeacher()
	if err != nil {
		return run.Manifest{}, err
	}
	var index *run.Input
	if in.data.corpus.Searcher != nil {
		index = new(in.data.corpus.input())
	}
	return run.Manifest{
		Model: run.Input{Name: in.checkpoint.Name(), SHA256: policyHash},
		Data:  files, HeldOut: heldOut, Index: index, Chat: second, Teacher: teacher,
		Device: m.String(), Versions: m.versions(),
	}, nil
}

// describeHeldOut lists the files, and then the corpus.
func (in *inputs) describeHeldOut(ctx context.Context) ([]run.Input, error) {
	if in.heldOut == nil {
		return nil, nil
	}
	files, err := describeFiles(ctx, in.heldOut.sets...)
	return append(files, in.heldOut.corpus.input()), err
}

// describeSecond returns nil unless chat.model names a model on this machine.
func (in *inputs) describeSecond() (*run.Input, error) {
	if in.settings.Chat.Model == "" || in.second == nil || in.second.checkpoint == nil {
		return nil, nil
	}
	hash, err := in.second.identity()
	return &run.Input{Name: in.second.checkpoint.Name(), SHA256: hash}, err
}

func (in *inputs) describeTeacher() (*run.Input, error) {
	if in.teacher == nil {
		return nil, nil
	}
	hash, err := in.teacher.Fingerprint()
	return &run.Input{Name: in.teacher.Name(), SHA256: hash}, err
}

// describeFiles gives names that hold from any folder.
func describeFiles(ctx context.Context, sets ...shards.Set) (inputs []run.Input, err error) {
	for _, set := range sets {
		for _, file := range set.Files {
			hash, err := hashFile(ctx, file.Path)
			if err != nil {
				return nil, err
			}
			inputs = append(inputs, run.Input{Name: file.Pinned, SHA256: hash})
		}
	}
	return inputs, nil
}

func hashFile(ctx context.Context, path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	stop := context.AfterFunc(ctx, func() { _ = file.Close() }) // which ends the copy
	defer stop()
	hash := sha256.New()
	_, err = progress.Copy("Hashing "+filepath.Base(path), hash, file)
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	return hex.EncodeToString(hash.Sum(nil)), err
}

// versions names what can change a run's numbers.
func (m *Machine) versions() map[string]string {
	versions := map[string]string{"forage": cmp.Or(m.options.Version, "development")}
	build, isKnown := debug.ReadBuildInfo()
	if !isKnown {
		return versions
	}
	versions["go"] = build.GoVersion
	for _, module := range build.Deps {
		switch path := module.Path; {
		case strings.HasPrefix(reflect.TypeFor[Machine]().PkgPath(), path+"/"):
			versions["forage"] = module.Version
		case strings.Contains(path, "/gomlx/"), strings.HasSuffix(path, "/tokenizers"), strings.Contains(path, "/bleve/"):
			versions[path] = module.Version
		}
	}
	return versions
}

// storedSettings are those of the run's config, which hold from any folder. They keep the memory plan's choices
// only if the run is deterministic; any other is planned anew for the card that it resumes on.
func (in *inputs) storedSettings(manifest run.Manifest) (s recipe.Settings, err error) {
	s = in.settings
	if s.Deterministic {
		s.Engine = in.plan.chosenEngine()
	}
	s.Model = manifest.Model.Name
	s.Data = namesOf(in.data.sets)
	if in.heldOut != nil {
		s.Eval.Data = namesOf(in.heldOut.sets)
	}
	if manifest.Chat != nil {
		s.Chat.Model = manifest.Chat.Name
	}
	if manifest.Teacher != nil {
		s.Teacher.Model = manifest.Teacher.Name
	}
	for _, name := range []*string{&s.Base, &s.Retriever.Encoder, &s.Retriever.Reranker} {
		if _, err := os.Stat(*name); err != nil {
			continue // it is on the hub
		}
		if *name, err = filepath.Abs(*name); err != nil {
			return s, err
		}
	}
	if (len(hooksOf(s)) > 0 || s.Log.Command != "") && s.Hooks.Folder == "" {
		s.Hooks.Folder = "."
	}
	for _, path := range []*string{&s.Index, &s.Eval.Index, &s.Hooks.Folder, &s.Chat.Cache, &s.Sampler.Adapters, &s.Retriever.Web.Cache} {
		if *path == "" || isServer(*path) {
			continue
		}
		if *path, err = filepath.Abs(*path); err != nil {
			return s, err
		}
	}
	return s, nil
}

func namesOf(sets []shards.Set) (names []string) {
	for _, set := range sets {
		names = append(names, set.Pinned...)
	}
	return names
}
