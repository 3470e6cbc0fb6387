package plugin

import (
	"archive/zip"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/whole"
)

// unpack extracts a wheel, licences included, but not what only a C compiler would read.
func unpack(ctx context.Context, wheelPath, root string) error {
	archive, err := zip.OpenReader(wheelPath)
	if err != nil {
		return err
	}
	defer archive.Close()
	return copyTree(ctx, archive, root, func(name string) bool {
		return strings.Contains(name, "/include/") || strings.HasSuffix(name, ".a")
	})
}

// copyTree copies the files of source into root. The names of an fs.FS cannot lead outside it.
func copyTree(ctx context.Context, source fs.FS, root string, skip func(name string) bool) error {
	return fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || skip(name) {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		return copyFile(source, name, root)
	})
}

// copyFile replaces its target in one step, which also spares a process that has the old one loaded.
func copyFile(source fs.FS, name, root string) error {
	in, err := source.Open(name)
	if err != nil {
		return err
	}
	defer in.Close()
	target := filepath.Join(root, name)
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	if strings.Contains(name, "/bin/") { // Not every wheel marks its programs.
		mode = 0o755
	}
	out, err := os.OpenFile(target+".incomplete", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = progress.Copy("Installing "+filepath.Base(name), out, in)
	if err := errors.Join(err, out.Close()); err != nil {
		return err
	}
	return whole.Finish(out.Name(), target)
}
