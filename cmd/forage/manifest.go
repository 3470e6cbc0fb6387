package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/forage/forage/internal/hub"
	"github.com/forage/forage/internal/rundir"
)

// describeInputs fills the manifest, and makes the settings hold from any folder.
func (t *training) describeInputs() (err error) {
	s := &t.settings
	s.Model = t.checkpoint.Name()
	t.manifest.Device, t.manifest.Versions, t.manifest.Model.Name = t.describeDevices(), versions(), s.Model
	if t.manifest.Model.SHA256, err = t.fingerprint(t.checkpoint); err != nil {
		return err
	}
	if t.manifest.Data, s.Data, err = describeFiles(t.dataFiles, s.Data); err != nil {
		return err
	}
	if len(hooksOf(*s)) > 0 {
		s.Hooks.Folder = cmp.Or(s.Hooks.Folder, ".")
	}
	if s.Chat.Model != "" && t.helper.input() != nil {
		t.manifest.Chat = t.helper.input()
		s.Chat.Model = t.manifest.Chat.Name
	}
	for _, path := range []*string{&s.Index, &s.Eval.Index, &s.Hooks.Folder, &s.Chat.Cache, &s.Sampler.Adapters, &s.Retriever.Web.Cache} {
		if *path != "" && !isServer(*path) && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	return err
}

// describeFiles takes what fetch returns, and also gives names that hold from any folder.
func describeFiles(paths, pinned []string) (inputs []rundir.Input, names []string, err error) {
	for i, path := range paths {
		input, err := describeFile(path)
		if err != nil {
			return nil, nil, err
		}
		if hub.IsData(pinned[i]) {
			input.Name = pinned[i]
		}
		inputs, names = append(inputs, input), append(names, input.Name)
	}
	return inputs, names, nil
}

func describeFile(path string) (input rundir.Input, err error) {
	if input.Name, err = filepath.Abs(path); err != nil {
		return input, err
	}
	file, err := os.Open(path)
	if err != nil {
		return input, err
	}
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	input.SHA256 = hex.EncodeToString(hash.Sum(nil))
	return input, errors.Join(err, file.Close())
}

// versions names what can change a run's numbers.
func versions() map[string]string {
	list := map[string]string{"forage": version}
	if build, ok := debug.ReadBuildInfo(); ok {
		list["go"] = build.GoVersion
		for _, module := range build.Deps {
			if strings.Contains(module.Path, "/gomlx/") || strings.HasSuffix(module.Path, "/tokenizers") || strings.Contains(module.Path, "/bleve/") {
				list[module.Path] = module.Version
			}
		}
	}
	return list
}
