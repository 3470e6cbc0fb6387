package local

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestAnInterruptEndsTheHashingOfAnEndlessFile(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := hashFile(ctx, "/dev/zero"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
