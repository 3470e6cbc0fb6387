package run

import (
	"context"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/recipe"
)

// A Machine turns settings into what a run trains. Package local has the real one.
type Machine interface {
	// Settings applies overrides to the defaults of this machine's device. It returns them even if they are not valid.
	Settings(overrides ...recipe.Override) (recipe.Settings, error)
	// Open reads and checks a run's inputs, and loads no weights yet.
	Open(ctx context.Context, settings recipe.Settings) (*Setup, error)
}

// A Manifest says what a run was made from. A run is resumed only from inputs with the same hashes.
type Manifest = rundir.Manifest

// An Input is a model, a file or an index in a Manifest.
type Input = rundir.Input

// A Setup is a run whose inputs have proved sound.
type Setup struct {
	Settings        recipe.Settings // as they are to be stored, with paths that hold from any folder
	Manifest        Manifest
	Spellings       [][]byte // of each token, with which episodes can be viewed without the model
	CheckpointBytes int64
	Unfit           error // why no new run or fork may start so, though one that is under way may be resumed

	// Load loads the models as they were saved in a checkpoint's folder or, for "", as they start.
	Load func(ctx context.Context, checkpoint string) (*Models, error)
	// Close frees all that Open and Load took.
	Close func()
}

// Models are a run's loaded models. Only Loop and Save are required.
type Models struct {
	Loop *train.Loop
	// Save writes the weights and the optimiser's state into an empty folder.
	Save func(dir string) error
	// Evaluate runs a job on the held-out questions, under the present weights. It is nil if there are none.
	Evaluate func(context.Context, eval.Job) (eval.Result, error)
	// EndStep is called once a step's updates are made, and may add to its metrics.
	EndStep func(train.Metrics)
	// Finish is called after the last step, however the run ended. It may return a note, and its error fails the run.
	Finish func() (note string, err error)
}
