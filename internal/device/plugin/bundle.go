package plugin

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	thirdparty "github.com/forage/forage/third_party"
)

// A bundle is a plugin and all that it needs. Its paths are relative to a root:
// a folder into which the wheels are unpacked, as pip would unpack them.
type bundle struct {
	Name      string // cpu, cuda12 or cuda13
	Arch      string
	Plugin    string
	Toolkit   string   // holds ptxas and libdevice
	Libraries []string // in loading order
	Wheels    []wheel  // the plugin's own comes first
}

type wheel struct {
	Project, Version, File string
	Size                   int64
	SHA256                 string
}

// pins is a variable so that tests can pin small wheels.
var pins = thirdparty.Plugins

func pinned(name string) (bundle, error) {
	var bundles []bundle
	if err := json.Unmarshal([]byte(pins), &bundles); err != nil {
		return bundle{}, fmt.Errorf("read the plugin pins: %w", err)
	}
	for _, b := range bundles {
		if b.Name == name && b.Arch == runtime.GOARCH && runtime.GOOS == "linux" {
			return b, nil
		}
	}
	return bundle{}, problem{
		fmt.Sprintf("there is no %s plugin for %s/%s", name, runtime.GOOS, runtime.GOARCH),
		"use Linux on x86-64, or on 64-bit Arm with --device cpu",
	}
}

// in reports whether root holds the bundle. The plugin is always the last file to be put there.
func (b bundle) in(root string) bool {
	return exists(filepath.Join(root, b.Plugin))
}

// cacheRoot is named after the checksums, so that new pins never meet old files.
func (b bundle) cacheRoot() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("there is no cache folder for the %s plugin: %w; set XDG_CACHE_HOME", b.Name, err)
	}
	hash := sha256.New()
	for _, w := range b.Wheels {
		hash.Write([]byte(w.SHA256))
	}
	return filepath.Join(cache, "forage", "plugins", fmt.Sprintf("%s-%.6x", b.Name, hash.Sum(nil))), nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
