// Package fetch downloads one file so that its path only ever holds all of it.
// An interrupted download continues where it stopped, in this process or a later one.
package fetch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/whole"
)

// File says what to download and where to put it.
type File struct {
	Name     string // shown to people
	URL      string
	Token    string // bearer token, if any; only the URL's own host sees it
	Size     int64
	SHA256   string // in hexadecimal; empty if unknown
	Path     string
	LockPath string // Path + ".lock" if empty
}

// Variables so that tests need not wait.
var (
	stallTimeout = time.Minute
	retryDelay   = time.Second
)

// maxFailures bounds the attempts in a row that get no further into the file.
const maxFailures = 5

var errStalled = errors.New("the server stopped sending")

// Download fetches f, unless its path already holds a file of the right size.
func Download(ctx context.Context, f File, log io.Writer) error {
	if f.present() {
		return nil
	}
	unlock, err := Lock(ctx, cmp.Or(f.LockPath, f.Path+".lock"), log)
	if err != nil {
		return err
	}
	defer unlock()
	if f.present() {
		return nil
	}
	if err := f.download(ctx, log); err != nil {
		return fmt.Errorf("download %s: %w", f.Name, err)
	}
	return nil
}

func (f File) present() bool {
	info, err := os.Stat(f.Path)
	return err == nil && info.Size() == f.Size
}

func (f File) download(ctx context.Context, log io.Writer) error {
	if err := os.MkdirAll(filepath.Dir(f.Path), 0o755); err != nil {
		return err
	}
	partial, err := os.OpenFile(f.Path+".incomplete", os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer partial.Close() // Finish reports failed writes.

	if err := f.fill(ctx, partial, progress.On(log)); err != nil {
		return err
	}
	if err := f.verify(partial); err != nil {
		// Wrong bytes would spoil every later attempt.
		return errors.Join(err, os.Remove(partial.Name()))
	}
	return whole.Finish(partial.Name(), f.Path)
}

// fill appends to partial until it is long enough, retrying while that can help.
func (f File) fill(ctx context.Context, partial *os.File, screen *progress.Screen) error {
	fmt.Fprintf(screen, "Downloading %s (%s)\n", f.Name, humanize.Bytes(uint64(f.Size)))
	bar := screen.Start("Downloading "+path.Base(f.Name), int(f.Size), progress.Bytes)
	defer bar.End()

	var furthest int64
	var failure error
	for failures := 0; ; failures++ {
		have, err := partial.Seek(0, io.SeekEnd)
		if err != nil || have >= f.Size {
			return err
		}
		if have > furthest {
			furthest = have
			failures = 0
		}
		if failures == maxFailures {
			return fmt.Errorf("stopped at byte %d of %d (run again to continue): %w", have, f.Size, failure)
		}
		refusal, _ := errors.AsType[statusError](failure)
		if refusal.wait > 0 {
			fmt.Fprintf(screen, "Waiting %v, since %v\n", refusal.wait, refusal)
		}
		usual := retryDelay * time.Duration(failures*failures)
		if err := Sleep(ctx, cmp.Or(refusal.wait, usual)); err != nil {
			return err
		}
		failure = f.resume(ctx, partial, have, bar)
		if !worthRetrying(failure) {
			return failure
		}
	}
}

// resume makes one request for the bytes from offset on.
func (f File) resume(ctx context.Context, partial *os.File, offset int64, bar *progress.Stage) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer stall.Stop()

	request, err := NewRequest(ctx, http.MethodGet, f.URL, f.Token)
	if err != nil {
		return err
	}
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()

	switch sent := response.Header.Get("Content-Range"); {
	case response.StatusCode == http.StatusOK: // The server sends the whole file.
		offset = 0
		if err := partial.Truncate(0); err != nil {
			return err
		}
	case response.StatusCode != http.StatusPartialContent:
		return statusError{response.StatusCode, WaitAsked(response)}
	case !strings.HasPrefix(sent, fmt.Sprintf("bytes %d-", offset)):
		return fmt.Errorf("asked to resume at byte %d, but the server sent the range %q", offset, sent)
	}
	bar.Resume(int(offset))
	// One byte too many is enough for verify to notice.
	body := io.LimitReader(response.Body, f.Size-offset+1)
	n, err := io.Copy(io.MultiWriter(partial, bar, watchdog{stall}), body)
	if err == nil && offset+n < f.Size {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (f File) verify(partial *os.File) error {
	info, err := partial.Stat()
	if err != nil {
		return err
	}
	if info.Size() != f.Size {
		return fmt.Errorf("it is longer than the expected %d bytes: run again to download it afresh", f.Size)
	}
	if f.SHA256 == "" {
		return nil
	}
	hash := sha256.New()
	checking := progress.Start("Checking "+path.Base(f.Name), int(f.Size), progress.Bytes)
	defer checking.End()
	if _, err := io.Copy(io.MultiWriter(hash, checking), io.NewSectionReader(partial, 0, f.Size)); err != nil {
		return err
	}
	if got := hex.EncodeToString(hash.Sum(nil)); got != f.SHA256 {
		return fmt.Errorf("its SHA-256 is %s, not the expected %s: run again to download it afresh", got, f.SHA256)
	}
	return nil
}

// watchdog puts off the stall time-out whenever bytes arrive.
type watchdog struct{ stall *time.Timer }

func (w watchdog) Write(p []byte) (int, error) {
	w.stall.Reset(stallTimeout)
	return len(p), nil
}
