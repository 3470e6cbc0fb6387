package model

import (
	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/cards"
)

// A Pool is the memory that models can have on each device.
type Pool struct {
	Name      string `json:"name"`
	IsGPU     bool   `json:"is_gpu"`
	Bytes     int64  `json:"bytes"`
	Devices   int    `json:"devices"`              // 0 counts as 1
	HostBytes int64  `json:"host_bytes,omitempty"` // free for offloading; 0 if unknown
	// Deterministic is the devices' option of that name, under which cuDNN needs more memory and a plan has fewer choices.
	Deterministic bool `json:"-"`
}

// Pool returns what the device took of a card when it was opened, or a CPU's free memory.
func (d *Device) Pool() (Pool, error) {
	free, err := device.FreeHostBytes()
	if d.IsGPU() {
		return Pool{
			Name: d.Name(), IsGPU: true, Bytes: d.group[0].PoolBytes, Devices: d.Count(), HostBytes: free, Deterministic: d.deterministic,
		}, err
	}
	return Pool{Name: d.Name(), Bytes: free / int64(d.Count()), Devices: d.Count(), Deterministic: d.deterministic}, err
}

// CardPool returns the pool of an idle card that need not be present. Its name, in any letter case, is h100, h200, a100,
// a100-40gb, l40s, a10g, l4, rtx3090, rtx4090 or rtx5090, or else a size such as 24GB.
func CardPool(name string) (Pool, error) {
	card, err := cards.Named(name)
	if err != nil {
		return Pool{}, err
	}
	return Pool{Name: card.Title, IsGPU: true, Bytes: card.PoolBytes(), Devices: 1}, nil
}
