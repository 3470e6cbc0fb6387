// Package work defines what the benchmarks time, and does it with Forage.
package work

import (
	"math/rand/v2"

	"github.com/gomlx/compute/dtypes"
)

// A Job is some work down to its tokens, so that a peer can do just the same.
type Job struct {
	Name      string `json:"name"`
	Model     string `json:"model"` // a folder from Shape.Write
	Device    string `json:"device"`
	Precision string `json:"precision"` // float32 or bfloat16; by default the device's

	Groups []Group `json:"groups"`
	Loss   Loss    `json:"loss"`
}

// DType returns the type of the job's weights and products.
func (j Job) DType() dtypes.DType {
	if j.Precision == "bfloat16" || j.Precision == "" && j.Device == "cuda" {
		return dtypes.BFloat16
	}
	return dtypes.Float32
}

// A Group is a prompt and the episodes that follow it.
type Group struct {
	Prompt   []int32  `json:"prompt"`
	Episodes [][]Turn `json:"episodes"`
}

// A Turn samples some tokens, and is then shown some.
type Turn struct {
	Sampled     int     `json:"sampled"`
	Observation []int32 `json:"observation"`
}

// Loss sizes a head on its own. Every fourth position is trained.
type Loss struct {
	Positions  int `json:"positions"`
	Vocabulary int `json:"vocabulary"`
	Width      int `json:"width"`
}

// The jobs' names.
const (
	GRPOStep  = "grpo_step"
	AgentStep = "agent_step"
	Decode    = "decode"
	Backward  = "backward"
	HeadLoss  = "loss"
)

// Jobs returns the shape of the model for a device, and the jobs, which still lack its folder.
func Jobs(device string) (Shape, []Job) {
	// A GPU needs more of everything to be kept busy.
	shape, prompts, rows, trained, longer := SmolLM2, 2, 32, 1024, 1
	if device == "cuda" {
		shape, prompts, rows, trained, longer = Qwen, 16, 256, 4096, 4
	}
	random := rand.New(rand.NewPCG(1, 0))
	groups := func(count, promptTokens, samples int, episode func() []Turn) (list []Group) {
		for range count {
			group := Group{Prompt: Tokens(random.Int(), promptTokens, shape.Vocabulary)}
			for range samples {
				group.Episodes = append(group.Episodes, episode())
			}
			list = append(list, group)
		}
		return list
	}
	oneTurn := func() []Turn { return []Turn{{Sampled: 64, Observation: []int32{}}} }
	threeSearches := func() (turns []Turn) {
		for range 4 {
			sampled := longer * (6 + random.IntN(25))
			seed := random.Int()
			observed := longer * (24 + random.IntN(49))
			turns = append(turns, Turn{sampled, Tokens(seed, observed, shape.Vocabulary)})
		}
		turns[3].Observation = []int32{}
		return turns
	}
	return shape, []Job{
		{Name: GRPOStep, Device: device, Groups: groups(prompts, 256, 5, oneTurn)},
		{Name: AgentStep, Device: device, Groups: groups(prompts, 96, 4, threeSearches)},
		{Name: Decode, Device: device, Groups: groups(rows, 256, 1, oneTurn)},
		{Name: Backward, Device: device, Groups: groups(1, trained, 0, nil)},
		{Name: HeadLoss, Device: device, Loss: Loss{Positions: 4096, Vocabulary: Qwen.Vocabulary, Width: 896}},
	}
}

// Tokens returns random ids. None is 0, with which peers pad.
func Tokens(seed, count, vocabulary int) []int32 {
	random, list := rand.New(rand.NewPCG(uint64(seed), 0)), make([]int32, count)
	for i := range list {
		list[i] = 1 + random.Int32N(int32(vocabulary-1))
	}
	return list
}

// sizes returns the number of episodes, the longest, and the distinct tokens of them all.
func (j Job) sizes() (episodes, longest, tokens int) {
	for _, group := range j.Groups {
		longest = max(longest, len(group.Prompt))
		tokens += len(group.Prompt)
		for _, turns := range group.Episodes {
			length := 0
			for _, turn := range turns {
				length += turn.Sampled + len(turn.Observation)
			}
			episodes++
			longest = max(longest, len(group.Prompt)+length)
			tokens += length
		}
	}
	return episodes, longest, tokens
}
