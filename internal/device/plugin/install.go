package plugin

import (
	"context"
	"fmt"
	"io"
	"os"
)

// Install copies a plugin and its libraries into dir, by way of the user's cache, for a
// machine that will not download. It needs no GPU. One folder can hold the CPU plugin
// and that of one CUDA release. A cudaMajor of 0 means this machine's, or else 13.
func Install(ctx context.Context, kind Kind, cudaMajor int, dir string, progress io.Writer) error {
	b, err := toInstall(kind, cudaMajor, dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := b.fetch(ctx, progress)
	if err != nil {
		return err
	}
	// The plugin goes last, so that a folder left half full is never taken for a full one.
	source := os.DirFS(root)
	if err := copyTree(ctx, source, dir, func(name string) bool { return name == b.Plugin }); err != nil {
		return err
	}
	return copyFile(source, b.Plugin, dir)
}

func toInstall(kind Kind, cudaMajor int, dir string) (bundle, error) {
	if kind == CPU {
		return pinned(string(CPU))
	}
	if kind != CUDA {
		return bundle{}, unknownDevice(string(kind))
	}
	if cudaMajor == 0 {
		cudaMajor = 13
		if card, err := findGPU(); err == nil {
			cudaMajor = card.cudaMajor()
		}
	}
	// Both releases keep cuDNN and NCCL at the same paths.
	for _, major := range []int{12, 13} {
		if other, err := pinnedCUDA(major); err == nil && major != cudaMajor && other.in(dir) {
			return bundle{}, fmt.Errorf("%s holds the plugin for CUDA %d; give CUDA %d a folder of its own", dir, major, cudaMajor)
		}
	}
	return pinnedCUDA(cudaMajor)
}
