package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func prepareCUDA(ctx context.Context, count int, progress io.Writer) (Plugin, error) {
	cards, err := findGPUs(count)
	if err != nil {
		return Plugin{}, err
	}
	var uuids []string
	for _, card := range cards {
		uuids = append(uuids, card.uuid)
	}
	// XLA takes the same share of each, so the fullest decides.
	card := slices.MinFunc(cards, func(a, b gpu) int { return cmp.Compare(a.freeMiB, b.freeMiB) })
	fraction, err := card.memoryFraction()
	if err != nil {
		return Plugin{}, err
	}
	if err := loadSystemLibrary(driverLibrary); err != nil {
		return Plugin{}, err
	}
	path, libraries, err := setUpCUDA(ctx, card.cudaMajor(), progress)
	if err != nil {
		return Plugin{}, err
	}
	// CUDA and nvidia-smi number cards differently, and XLA would take memory on all that it sees.
	if err := os.Setenv(visibleVariable, strings.Join(uuids, ",")); err != nil {
		return Plugin{}, err
	}
	name, err := register(CUDA, path)
	if err != nil {
		return Plugin{}, err
	}
	config := fmt.Sprintf("%s,preallocate=true,memory_fraction=%.2f", name, fraction)
	identity := identify(fmt.Sprint(card.name, card.capability, card.totalMiB, card.driver), append(libraries, path)...)
	return Plugin{Path: path, Config: config, Name: card.name, Identity: identity, PoolBytes: card.poolBytes(fraction)}, nil
}

// LoadCompiler loads the plugin of a CUDA release with no GPU or driver, for compiling only.
// It returns the address of the plugin's PJRT_Api, which has yet to be initialised.
func LoadCompiler(ctx context.Context, cudaMajor int, progress io.Writer) (api uintptr, err error) {
	path, _, err := setUpCUDA(ctx, cudaMajor, progress)
	if err != nil {
		return 0, err
	}
	return loadAPI(path)
}

// CUDALibraries returns the paths of NVIDIA's libraries for a CUDA release, downloading them if need be.
func CUDALibraries(ctx context.Context, cudaMajor int, progress io.Writer) (paths []string, err error) {
	_, paths, err = setUpCUDA(ctx, cudaMajor, progress)
	return paths, err
}

// setUpCUDA does all that must precede the loading of the plugin, and returns its path and those of what it compiles with.
func setUpCUDA(ctx context.Context, major int, progress io.Writer) (path string, libraries []string, err error) {
	if err := loadSystemLibrary(zlib); err != nil { // Before a download of gigabytes.
		return "", nil, err
	}
	b, root, err := findCUDA(ctx, major)
	if errors.Is(err, errNotFetched) {
		root, err = b.fetch(ctx, progress)
	}
	if err != nil {
		return "", nil, err
	}
	toolkit, err := b.toolkit(root)
	if err != nil {
		return "", nil, err
	}
	if err := setCUDAEnvironment(toolkit); err != nil {
		return "", nil, err
	}
	libraries = []string{filepath.Join(toolkit, "bin/ptxas")}
	for _, library := range b.Libraries {
		libraries = append(libraries, filepath.Join(root, library))
	}
	return filepath.Join(root, b.Plugin), libraries, b.loadLibraries(root)
}

// findCUDA is find for a driver that runs a CUDA release, and so every older one too.
// If there is nothing to find, the bundle is the one to fetch.
func findCUDA(ctx context.Context, major int) (b bundle, root string, err error) {
	if b, err = pinnedCUDA(major); err != nil {
		return b, "", err
	}
	root, err = b.find(ctx)
	if err != nil && major > 12 {
		if older, root, err := findCUDA(ctx, major-1); err == nil {
			return older, root, nil
		}
	}
	return b, root, err
}

func pinnedCUDA(major int) (bundle, error) {
	if major != 12 && major != 13 {
		return bundle{}, fmt.Errorf("there is no plugin for CUDA %d: use 12 or 13", major)
	}
	return pinned(fmt.Sprint(CUDA, major))
}

// toolkit returns the folder with ptxas and libdevice. What pip installs for
// PyTorch lacks them, and relies on the system's.
func (b bundle) toolkit(root string) (string, error) {
	candidates := []string{filepath.Join(root, b.Toolkit), os.Getenv("CUDA_HOME")}
	if ptxas, err := exec.LookPath("ptxas"); err == nil {
		candidates = append(candidates, filepath.Join(ptxas, "..", ".."))
	}
	for _, dir := range append(candidates, systemToolkit) {
		if dir != "" && exists(filepath.Join(dir, "bin/ptxas")) && exists(filepath.Join(dir, "nvvm/libdevice/libdevice.10.bc")) {
			return dir, nil
		}
	}
	return "", problem{candidates[0] + " lacks ptxas or libdevice", b.repair(root)}
}

// systemToolkit is a variable so that tests can run on a machine that has one.
var systemToolkit = "/usr/local/cuda"

func setCUDAEnvironment(toolkit string) error {
	const dataDir = "--xla_gpu_cuda_data_dir="
	flags, level := os.Getenv("XLA_FLAGS"), os.Getenv(logLevelVariable)
	if !strings.Contains(flags, dataDir) {
		flags = strings.TrimSpace(flags + " " + dataDir + `"` + toolkit + `"`)
	}
	// go-xla has made an unset level 3, which hides why a GPU cannot be used.
	if level == "" || level == "3" {
		level = "2"
	}
	return errors.Join(
		os.Setenv("XLA_FLAGS", flags),
		os.Setenv(logLevelVariable, level),
		os.Setenv("GOPJRT_CUDA_CHECKS", "0"), // They expect go-xla's own layout.
	)
}
