package affinity

import (
	"slices"
	"testing"
)

func TestKeysAreNumberedAsTheyFirstCome(t *testing.T) {
	var table Table
	var got []uint64
	for _, key := range []uint64{7, 0, 9, 7, 0, 9, 3} {
		got = append(got, table.Ticket(key))
	}
	if want := []uint64{0, 1, 2, 0, 3, 2, 4}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOnlyAKeyThatHasLongGoneUnusedIsForgotten(t *testing.T) {
	const inUse, unused = 1, 2
	var table Table
	table.Ticket(inUse)
	table.Ticket(unused)
	for i := range uint64(remembered) {
		table.Ticket(100 + i)
		if i%1000 == 0 && table.Ticket(inUse) != 0 {
			t.Fatalf("a key in use was forgotten after %d others", i)
		}
	}
	if table.Ticket(inUse) != 0 || table.Ticket(unused) != remembered+2 {
		t.Errorf("the key in use has %d, and the unused one %d", table.Ticket(inUse), table.Ticket(unused))
	}
}
