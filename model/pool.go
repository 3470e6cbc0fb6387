package model

import (
	"fmt"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/plugin"
)

// A Pool is the memory that models can have on each device.
type Pool struct {
	Name      string `json:"name"`
	IsGPU     bool   `json:"is_gpu"`
	Bytes     int64  `json:"bytes"`
	Devices   int    `json:"devices"`              // 0 counts as 1
	HostBytes int64  `json:"host_bytes,omitempty"` // where things can be parked; 0 if unknown
}

// Pool returns what the device took of a card when it was opened, or a CPU's free memory.
func (d *Device) Pool() (Pool, error) {
	free, err := device.FreeHostBytes()
	if d.IsGPU() {
		return Pool{Name: d.Name(), IsGPU: true, Bytes: d.group[0].PoolBytes, Devices: d.Count(), HostBytes: free}, err
	}
	return Pool{Name: d.Name(), Bytes: free / int64(d.Count()), Devices: d.Count()}, err
}

// cards has each card's memory in MiB, as nvidia-smi gives it.
var cards = map[string]struct {
	name string
	mib  float64
}{
	"h100": {"H100 80GB", 81559}, "h200": {"H200", 143771}, "a100": {"A100 80GB", 81920},
	"l40s": {"L40S", 46068}, "rtx4090": {"RTX 4090", 24564},
}

// CardPool returns the pool of an idle card that need not be present: h100, h200, a100, l40s or rtx4090.
func CardPool(name string) (Pool, error) {
	card, isKnown := cards[name]
	if !isKnown {
		return Pool{}, fmt.Errorf("unknown GPU %q: use h100, h200, a100, l40s or rtx4090", name)
	}
	return Pool{Name: card.name, IsGPU: true, Bytes: plugin.IdlePoolBytes(card.mib), Devices: 1}, nil
}
