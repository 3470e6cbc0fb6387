package askcudnn

import (
	"context"
	_ "embed"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed driver.txt
var driverSource string

// buildDriver puts a libcuda.so.1 into a folder. cuDNN needs a driver only to load the kernel that it has compiled.
func buildDriver(ctx context.Context, dir string) error {
	const name = "libcuda.so.1"
	compiler := exec.CommandContext(ctx, "cc", "-shared", "-fPIC", "-Wl,-soname,"+name, "-o", filepath.Join(dir, name), "-x", "c", "-")
	compiler.Stdin = strings.NewReader(driverSource)
	if output, err := compiler.CombinedOutput(); err != nil {
		return fmt.Errorf("compiling a stand-in for the driver: %w: %s", err, output)
	}
	return nil
}
