package cards

import (
	"math"
	"testing"
)

func TestAGPUIsKnownByItsNameInNvidiaSMI(t *testing.T) {
	for name, c := range map[string]struct {
		gib  int64
		want string
	}{
		"NVIDIA H100 80GB HBM3": {30, "h100"}, "NVIDIA A100-SXM4-40GB": {36, "a100-40gb"}, "NVIDIA A100 80GB PCIe": {75, "a100"},
		"NVIDIA L4": {19, "l4"}, "NVIDIA L40S": {19, "l40s"}, "NVIDIA GeForce RTX 3090": {20, "rtx3090"}, "NVIDIA RTX A6000": {44, "l40s"},
		"GPU of 24 GB": {21, "l4"}, "GPU of 80 GB": {75, "a100"},
	} {
		if got := Like(name, c.gib<<30).name; got != c.want {
			t.Errorf("%s is taken for %s, not %s", name, got, c.want)
		}
	}
	for _, card := range all {
		if got := Like(card.Title, card.PoolBytes()); got != card {
			t.Errorf("%s is taken for %s", card.name, got.name)
		}
	}
}

// XLA multiplies the fraction by CUDA's total, which for this card is in crosscompile's description.
func TestThePoolOfAnH100IsAShareOfCUDAsTotal(t *testing.T) {
	card, err := Named("H100")
	if want := 0.95 * 84929347584; err != nil || math.Abs(float64(card.PoolBytes())-want) > 1<<20 {
		t.Errorf("got %d and %v, want %.0f", card.PoolBytes(), err, want)
	}
}

func TestHopperIsKnownByName(t *testing.T) {
	for name, want := range map[string]bool{
		"NVIDIA H100 80GB HBM3": true, "NVIDIA GH200 480GB": true, "H200": true, "NVIDIA A100-SXM4-80GB": false, "NVIDIA B200": false,
	} {
		if IsHopper(name) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
}
