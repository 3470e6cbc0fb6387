package records

import (
	"strings"
	"testing"
	"testing/iotest"
)

func TestAReadIsFilledSoThatBlankLinesTakeLinearTime(t *testing.T) {
	lines := &lineCounter{source: iotest.OneByteReader(strings.NewReader(strings.Repeat("\n", 4096))), limit: MaxBytes}
	if n, err := lines.Read(make([]byte, 4096)); n != 4096 || err != nil {
		t.Errorf("got %d bytes and %v", n, err)
	}
}
