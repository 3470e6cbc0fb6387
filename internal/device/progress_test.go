package device

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestALongCompilationShowsItsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		p := compileProgress{out: &out}
		for i, seconds := range []time.Duration{4, 4, 4, 3, 17} {
			end := p.begin("abcde"[i : i+1])
			time.Sleep(seconds * time.Second)
			end()
			time.Sleep(time.Hour) // of other work
		}
		const want = `Compiled 2 programs in 10 s; now "c"
Compiled 4 programs in 20 s; now "e"
Compiled 4 programs in 30 s; now "e"
`
		if out.String() != want {
			t.Errorf("got %q", &out)
		}
	})
}
