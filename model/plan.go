package model

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/forage/forage/model/internal/engine"
)

// A Tenant is a model that is to be loaded.
type Tenant struct {
	Architecture
	Options
	MostSlots int // that Fit may choose; 0 for a model that is never sampled
	// Teacher, if set, shares the devices, and only scores what this model is trained on.
	Teacher *Architecture
}

// A Plan says how to load a model, and what memory it will then need.
type Plan struct {
	Options     Options
	Helper      Options
	Teacher     Options
	Phases      []Phase
	ParkedBytes int64 // offloaded to host memory
	SavedBytes  int64 // of what Model.Save writes, nearly all of it tensors

	// The slots are chosen for episodes that end at EpisodeTokens on average, and hold HeldTokens over their lives.
	EpisodeTokens, HeldTokens int
}

// Peak returns the phase that needs the most.
func (p Plan) Peak() Phase {
	return slices.MaxFunc(p.Phases, func(a, b Phase) int { return cmp.Compare(a.Total(), b.Total()) })
}

// A NoRoomError reports that a model does not fit.
type NoRoomError struct {
	Pool   Pool
	Least  Plan     // the one that comes nearest
	Advice []string // changes, each of which is enough
}

func (e *NoRoomError) Error() string {
	peak, usable := e.Least.Peak(), e.Pool.usable()
	why := fmt.Sprintf("%s needs %.1f GiB of the %s, where %.1f GiB can be used", peak.Name, gib(peak.Total()), e.Pool.Name, gib(usable))
	if peak.Total() <= usable {
		why = fmt.Sprintf("the %s is too small unless %.1f GiB is offloaded to host memory, where %.1f GiB is free",
			e.Pool.Name, gib(e.Least.ParkedBytes), gib(e.Pool.HostBytes))
	}
	advice := append(slices.Clip(e.Advice), "use a smaller model, a larger GPU or more of them")
	return fmt.Sprintf("there is not enough memory: %s. To make it fit, %s", why, strings.Join(advice, "; or "))
}

func gib(bytes int64) float64 { return float64(bytes) / (1 << 30) }

// usable leaves room for gaps between a GPU's buffers, and for all else that a CPU's memory holds.
func (p Pool) usable() int64 {
	if p.IsGPU {
		return p.Bytes / 100 * 97
	}
	return p.Bytes / 4 * 3
}

const (
	enoughSlots   = 32 // offloading is better than sampling with fewer
	leastBatch    = 4096
	mostBatch     = 16384
	slotsMultiple = 8 // which suits a GPU's matrix units
)

// typicalLengths scales those of Search-R1's episodes, with three passages a search and a context of 5,120, to any context.
// If episodes are longer, fewer run at once than there are slots, and none fails.
func typicalLengths(context int) (end, held int) {
	return max(context*1962/5120, 1), max(context*1100/5120, 1)
}

// tokensASlot is a slot's share of the cache. It includes the room that the scheduler keeps for episodes to grow into.
func tokensASlot(context int) int {
	_, held := typicalLengths(context)
	return held * engine.HeadroomShare / (engine.HeadroomShare - 1)
}

// Fit chooses the fastest options that a pool holds: the slots, the cache and the micro-batch where they are 0,
// the layers that keep their activations, how gradients are exchanged, and what is offloaded.
// A helper, which may be nil, is only sampled, and its cache gets as many tokens as the model's.
//
// On a GPU the error can be a *NoRoomError. A CPU is never refused, since it may have swap.
func Fit(pool Pool, t Tenant, helper *Tenant) (Plan, error) {
	for _, tenant := range []*Tenant{&t, helper} {
		if tenant == nil {
			continue
		}
		if _, err := tenant.settle(tenant.config, pool); err != nil {
			return Plan{}, err
		}
	}
	if t.Teacher != nil {
		if _, err := t.settle(t.Teacher.config, pool); err != nil {
			return Plan{}, fmt.Errorf("the teacher: %w", err)
		}
	}
	p := planner{pool, t, helper}
	plan, fits := p.search()
	if fits || !pool.IsGPU {
		return plan, nil
	}
	return Plan{}, &NoRoomError{pool, plan, p.advise()}
}

type planner struct {
	pool   Pool
	tenant Tenant
	helper *Tenant
}

// mostSlots is the helper's if the model is never sampled, since its slots then only size the helper's.
func (p planner) mostSlots() int {
	if p.helper != nil {
		return cmp.Or(p.tenant.MostSlots, p.helper.MostSlots)
	}
	return p.tenant.MostSlots
}

// search offloads as little as it can. If nothing fits, it returns the smallest plan.
func (p planner) search() (plan Plan, fits bool) {
	offloadings := []struct{ idle, optimiser, inputs bool }{
		{false, false, false}, {true, false, false}, {false, true, false}, {true, true, false},
		{false, false, true}, {true, false, true}, {true, true, true},
	}
	if !p.pool.IsGPU || p.tenant.Training == nil {
		offloadings = offloadings[:1]
	}
	o := p.tenant.Options
	o.KeptLayers, o.WholeGradients = 0, false
	o.MicroBatch = max(o.MicroBatch, o.Context)
	if p.tenant.MicroBatch == 0 {
		o.MicroBatch = max(o.MicroBatch, leastBatch)
	}
	for _, slots := range []int{max(min(enoughSlots, p.mostSlots()), 1), 1} {
		o.Slots = cmp.Or(p.tenant.Slots, slots)
		cacheForSlots := o.Slots * tokensASlot(o.Context)
		o.CacheTokens = max(cmp.Or(p.tenant.CacheTokens, cacheForSlots), o.Context)
		for _, offloading := range offloadings {
			o.ParkIdle, o.ParkOptimizer, o.ParkInputs = offloading.idle, offloading.optimiser, offloading.inputs
			if p.holds(o) {
				return p.plan(p.grow(o)), true
			}
		}
	}
	return p.plan(o), false
}

// grow spends what is left over. The cache and the activations never exist together, so they do not compete.
func (p planner) grow(o Options) Options {
	if o.Training != nil {
		o = p.growTraining(o)
	}
	if p.mostSlots() != 0 {
		o = p.growCache(o)
	}
	return o
}

func (p planner) growTraining(o Options) Options {
	// Over NVLink, an exchange after every layer costs about as much as computing every layer again, and over PCIe far more.
	// But the choice changes the order of sums, so a run that must repeat cannot leave it to the memory that is free.
	o.WholeGradients = p.pool.Devices > 1 && !p.pool.Deterministic
	if !p.holds(o) {
		o.WholeGradients = false
	}
	layers := p.tenant.config.Layers
	o.KeptLayers = sort.Search(layers, func(kept int) bool {
		more := o
		more.KeptLayers = kept + 1
		return !p.holds(more)
	})
	// A larger micro-batch shares more prefixes, but is not worth computing a layer again.
	if p.tenant.MicroBatch != 0 || !p.pool.IsGPU || o.KeptLayers != layers {
		return o
	}
	for {
		larger := o
		larger.MicroBatch *= 2
		if larger.MicroBatch > mostBatch || !p.holds(larger) {
			return o
		}
		o = larger
	}
}

func (p planner) growCache(o Options) Options {
	if p.tenant.CacheTokens == 0 {
		slots := p.tenant.Slots
		if slots == 0 {
			slots = p.mostSlots()
		}
		// More than a whole context for each slot would only keep old prefixes.
		sizes := engine.Options{Context: o.Context}.Sizes(p.pool.IsGPU)
		least, most := o.CacheTokens, slots*sizes.TableWidth*sizes.Page
		o.CacheTokens += sort.Search(most-least, func(more int) bool { return !p.holds(p.withCache(o, least+more+1)) })
	}
	return p.withCache(o, o.CacheTokens)
}

// withCache gives o a cache, and as many slots as that serves unless they are set.
func (p planner) withCache(o Options, tokens int) Options {
	o.CacheTokens = tokens
	if p.tenant.Slots == 0 {
		o.Slots = min(max(tokens/tokensASlot(o.Context), 1), p.mostSlots())
		if o.Slots > 4*slotsMultiple {
			o.Slots -= o.Slots % slotsMultiple
		}
	}
	return o
}

func (p planner) holds(o Options) bool {
	plan := p.plan(o)
	return plan.Peak().Total() <= p.pool.usable() && (p.pool.HostBytes == 0 || plan.ParkedBytes <= p.pool.HostBytes)
}

func (p planner) plan(o Options) Plan {
	plan := Plan{Options: o}
	plan.EpisodeTokens, plan.HeldTokens = typicalLengths(o.Context)
	var helper *footprint
	if p.helper != nil {
		h := *p.helper
		h.Slots = min(max(o.Slots*o.Context/h.Context, 1), o.Slots)
		h.MostSlots = o.Slots
		h.CacheTokens = max(min(o.CacheTokens, h.Slots*h.Context), h.Context)
		plan.Helper = h.Options
		helper = new(newFootprint(h, p.pool))
	}
	var teacher *footprint
	if p.tenant.Teacher != nil {
		plan.Teacher = Options{
			Context: o.Context, MicroBatch: o.MicroBatch, NoPrefixSharing: o.NoPrefixSharing,
			Precision: o.Precision, Attention: o.Attention, Kernels: o.Kernels,
		}
		teacher = new(newFootprint(Tenant{Architecture: *p.tenant.Teacher, Options: plan.Teacher}, p.pool))
	}
	p.tenant.Options = o
	plan.Phases, plan.ParkedBytes = phasesOf(newFootprint(p.tenant, p.pool), helper, teacher)
	n := newFootprint(p.tenant, p.pool).count()
	plan.SavedBytes = 12 * (n.trained + n.critic)
	return plan
}

// advise tries one change at a time, and names by their settings those that are enough.
func (p planner) advise() (advice []string) {
	try := func(text string, change func(*planner)) bool {
		changed := p
		change(&changed)
		_, fits := changed.search()
		if fits {
			advice = append(advice, text)
		}
		return fits
	}
	try("set engine.slots=0, to have them chosen", func(p *planner) { p.tenant.Slots = 0 })
	try("set engine.cache_tokens=0, to have it chosen", func(p *planner) { p.tenant.CacheTokens = 0 })
	if len(advice) == 0 { // a deterministic run has both set
		try("set engine.slots=0 and engine.cache_tokens=0, to have them chosen", func(p *planner) {
			p.tenant.Slots, p.tenant.CacheTokens = 0, 0
		})
	}
	try("set engine.micro_batch=0, to have it chosen", func(p *planner) { p.tenant.MicroBatch = 0 })
	try("set engine.precision=bfloat16", func(p *planner) { p.tenant.Precision = "bfloat16" })
	try("put the second model on a server, with chat.url", func(p *planner) { p.helper = nil })
	if t := p.tenant.Training; t != nil {
		try("set lora.rank=16", func(p *planner) { p.tenant.Training = &Training{LoRARank: 16, Critic: t.Critic} })
	}
	for context := p.tenant.Context / 2; context >= 1024; context /= 2 {
		if try(fmt.Sprint("set episode.context=", context), func(p *planner) { p.tenant.Context = context }) {
			break
		}
	}
	return advice
}
