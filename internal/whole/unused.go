package whole

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// CheckUnused refuses a path that holds anything. An empty folder holds nothing.
func CheckUnused(path string) error {
	if path == "" {
		return errors.New("the output path is empty: name a file or a folder")
	}
	path = filepath.Clean(path) // as Dir will write it
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return fmt.Errorf("%s already exists: choose another name, or remove it", path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() != partial }) {
		return fmt.Errorf("%s is not empty: choose another folder, or remove it", path)
	}
	return nil
}

// CheckFileUnused refuses a path at which Replace would fail, or lose something.
func CheckFileUnused(path string) error {
	if err := CheckUnused(path); err != nil {
		return err
	}
	return checkNoFolder(path)
}

func checkNoFolder(path string) error {
	info, err := os.Stat(path)
	isFolder := err == nil && info.IsDir()
	if isFolder || strings.HasSuffix(path, "/") {
		return fmt.Errorf("%s is a folder: name a file", path)
	}
	return nil
}
