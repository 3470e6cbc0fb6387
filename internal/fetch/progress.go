package fetch

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// meter counts the bytes written to it.
type meter = *progressbar.ProgressBar

// newBar announces a download in one line. A terminal gets a moving bar under it.
func newBar(w io.Writer, name string, size int64) meter {
	fmt.Fprintf(w, "Downloading %s (%s)\n", name, humanize.Bytes(uint64(size)))
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		w = io.Discard
	}
	return progressbar.NewOptions64(size,
		progressbar.OptionSetWriter(w),
		progressbar.OptionShowBytes(true),
		progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)
}
