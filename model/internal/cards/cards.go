// Package cards describes the GPUs that a run can be planned for without one.
package cards

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/forage/forage/internal/device/plugin"
)

// A Card is a kind of GPU. Each rate is a guess at what large calls reach, and docs/performance.md has an H100's measured ones.
type Card struct {
	name  string
	Title string

	totalMiB, cudaMiB float64 // its memory, by nvidia-smi and by CUDA

	BFloat16, Float32 float64 // TFLOP/s of products
	Memory            float64 // TB/s
	Link              float64 // GB/s that it sends to other cards
}

const pcie = 20

var all = []Card{
	{"h100", "H100 80GB", 81559, 80995, 650, 50, 3.0, 350},
	{"h200", "H200", 143771, 143070, 650, 50, 4.3, 350},
	{"a100", "A100 80GB", 81920, 81040, 230, 17, 1.75, 230},
	{"a100-40gb", "A100 40GB", 40960, 40320, 230, 17, 1.35, 230},
	{"l40s", "L40S", 46068, 45370, 200, 45, 0.72, pcie},
	{"a10g", "A10G", 23028, 22500, 60, 20, 0.5, pcie},
	{"l4", "L4", 23034, 22480, 60, 13, 0.25, pcie},
	{"rtx3090", "RTX 3090", 24576, 24120, 65, 23, 0.83, pcie},
	{"rtx4090", "RTX 4090", 24564, 24090, 150, 50, 0.9, pcie},
	{"rtx5090", "RTX 5090", 32607, 32100, 200, 65, 1.6, pcie},
}

// Names lists the cards for people.
func Names() string {
	var names []string
	for _, card := range all {
		names = append(names, card.name)
	}
	return strings.Join(names, ", ") + ", or a size such as 24GB"
}

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?gi?b$`)

// Named returns a card by its name in any letter case, or one of which only the size is known.
// Cards are sold by the GiB, so 24GB is that.
func Named(name string) (Card, error) {
	lower := strings.ToLower(name)
	isNamed := func(c Card) bool {
		return c.name == lower || strings.EqualFold(strings.ReplaceAll(c.Title, " ", "-"), name)
	}
	if i := slices.IndexFunc(all, isNamed); i >= 0 {
		return all[i], nil
	}
	size := sizePattern.FindStringSubmatch(lower)
	if size == nil {
		return Card{}, fmt.Errorf("unknown GPU %q: use %s", name, Names())
	}
	const least, most, driverShare = 4, 4096, 0.02
	gib, _ := strconv.ParseFloat(size[1], 64) // one that is too large is infinite
	if gib < least || gib > most {
		return Card{}, fmt.Errorf("the GPU's size is %s, and must be from %dGB to %dGB", name, least, most)
	}
	return Card{Title: fmt.Sprintf("GPU of %g GB", gib), totalMiB: gib * 1024, cudaMiB: gib * 1024 * (1 - driverShare)}, nil
}

// PoolBytes is what XLA takes of the card when nothing else is using it.
func (c Card) PoolBytes() int64 { return plugin.IdlePoolBytes(c.totalMiB, c.cudaMiB) }

// Like returns the card whose rates stand for those of a GPU, by its title or its name in nvidia-smi.
// Among those of its name, or all if there is none, that is the slowest of the nearest size.
func Like(name string, poolBytes int64) Card {
	words := wordsOf(name)
	alike := slices.DeleteFunc(slices.Clone(all), func(c Card) bool { return !slices.Contains(words, c.model()) })
	if len(alike) == 0 {
		alike = slices.Clone(all)
	}
	distance := func(c Card) float64 { return math.Abs(float64(c.PoolBytes() - poolBytes)) }
	nearest := slices.MinFunc(alike, func(a, b Card) int { return cmp.Compare(distance(a), distance(b)) })
	alike = slices.DeleteFunc(alike, func(c Card) bool { return math.Abs(c.totalMiB/nearest.totalMiB-1) > 0.1 })
	return slices.MinFunc(alike, func(a, b Card) int { return cmp.Compare(a.BFloat16*a.Memory, b.BFloat16*b.Memory) })
}

// model is the word of the title that tells the card from others, such as H100 or 4090.
func (c Card) model() string { return strings.Fields(strings.TrimPrefix(c.Title, "RTX "))[0] }

// IsHopper reports a GPU of that generation, by its title or its name in nvidia-smi.
func IsHopper(name string) bool {
	models := []string{"H100", "H200", "H800", "H20", "GH200"}
	return slices.ContainsFunc(wordsOf(name), func(word string) bool { return slices.Contains(models, word) })
}

func wordsOf(name string) []string {
	return strings.FieldsFunc(name, func(r rune) bool { return r == ' ' || r == '-' })
}
