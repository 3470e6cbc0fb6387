package main

import (
	"context"
	"fmt"
	"os"

	"github.com/forage/forage/bench/internal/race"
	"github.com/forage/forage/internal/passage"
	"github.com/forage/forage/internal/vectors"
	"github.com/forage/forage/model"
)

// compareEncoding times real passages, from their text to their vectors, on every core.
func (b bench) compareEncoding(ctx context.Context) error {
	const count = 256
	j := job{Kind: "encode", Encoder: *timedEncoder}
	for _, i := range vectors.Spread(len(b.passages), count) {
		j.Texts = append(j.Texts, vectors.Encoding{}.Passage(passage.Passage(b.passages[i])))
	}
	workers, err := b.race(ctx, j, "sentence_transformers")
	if err != nil {
		return err
	}
	fmt.Printf("Encoding %d real passages with %s, in float32.\n\n", count, j.Encoder)
	b.printTurns(workers)
	return nil
}

func serveEncoding(ctx context.Context, j job) error {
	encoder, _, err := loadEncoder(ctx, j.Encoder, model.EncoderOptions{})
	if err != nil {
		return err
	}
	encode := func(texts []string) error {
		_, _, err := encoder.Encode(ctx, texts)
		return err
	}
	if err := encode(j.Texts[:32]); err != nil { // as the peer does
		return err
	}
	return race.Serve(func() error { return encode(j.Texts) })
}

func openCPU(ctx context.Context) (*model.Device, error) {
	return model.OpenDevice(ctx, model.DeviceOptions{Kind: "cpu", Progress: os.Stderr})
}

// loadEncoder leaves all open until the process ends.
func loadEncoder(ctx context.Context, name string, o model.EncoderOptions) (*model.Encoder, *model.Device, error) {
	checkpoint, err := model.FindEncoder(ctx, name, os.Stderr)
	if err != nil {
		return nil, nil, err
	}
	device, err := openCPU(ctx)
	if err != nil {
		return nil, nil, err
	}
	encoder, err := model.LoadEncoder(device, checkpoint, o)
	return encoder, device, err
}
