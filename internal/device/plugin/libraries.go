package plugin

import "path/filepath"

// A systemLibrary is one that no wheel brings.
type systemLibrary struct{ name, fix string }

// Variables so that tests can stand in for the driver.
var (
	driverLibrary = systemLibrary{
		name: "libcuda.so.1",
		fix:  "reinstall NVIDIA's driver or add its folder to LD_LIBRARY_PATH (in Docker, run with --gpus all)",
	}
	zlib = systemLibrary{name: "libz.so.1", fix: "install zlib (the package zlib1g or zlib), which cuDNN needs"}
)

func loadSystemLibrary(library systemLibrary) error {
	if _, err := dlopen(library.name); err != nil {
		return problem{err.Error(), library.fix}
	}
	return nil
}

// loadLibraries loads NVIDIA's libraries by path. When the plugin and cuDNN later
// ask for them by name, they get these copies and not whichever the system has.
func (b bundle) loadLibraries(root string) error {
	for _, library := range b.Libraries {
		if _, err := dlopen(filepath.Join(root, library)); err != nil {
			return problem{err.Error(), b.repair(root)}
		}
	}
	return nil
}

// checkLibraries is the part of loadLibraries that leaves the process as it is.
func (b bundle) checkLibraries(root string) error {
	for _, library := range b.Libraries {
		if path := filepath.Join(root, library); !exists(path) {
			return problem{path + " is missing", b.repair(root)}
		}
	}
	return nil
}
