package recipe

import "github.com/forage/forage/train/rollout"

// Prices are what an episode pays for its work, whatever it earns.
type Prices struct {
	// Subtracted from the reward for each token that the model samples.
	Token float64 `yaml:"token"`
	// Subtracted from the reward for each search.
	Search float64 `yaml:"search"`
}

// Overlong is DAPO's soft limit on length (arXiv 2503.14476).
type Overlong struct {
	// The most that an episode pays for being long (verl's `overlong_buffer.penalty_factor`). 0 turns it off.
	Penalty float64 `yaml:"penalty"`
	// The number of sampled tokens in an episode beyond which it starts to pay `reward.overlong.penalty`, in proportion.
	From int `yaml:"from"`
	// The number of sampled tokens at which an episode pays the whole of `reward.overlong.penalty` (verl's `max_response_length`).
	To int `yaml:"to"`
}

func (o Overlong) share(tokens int) float64 {
	if tokens <= o.From {
		return 0
	}
	return min(float64(tokens-o.From)/float64(max(o.To-o.From, 1)), 1)
}

// charges take no heed of the gate, or an episode could save its costs by failing that.
func (r Reward) charges(a rollout.Attempt) (parts []rollout.Part) {
	pay := func(name string, price, amount float64) {
		if price != 0 {
			parts = append(parts, rollout.Part{Name: name, Value: 0 - price*amount}) // which is never −0
		}
	}
	pay("token_price", r.Price.Token, float64(a.SampledTokens()))
	pay("search_price", r.Price.Search, float64(a.Searches()))
	pay("overlong", r.Overlong.Penalty, r.Overlong.share(a.SampledTokens()))
	return parts
}

func (r Reward) withoutCharges() Reward {
	r.Price, r.Overlong = Prices{}, Overlong{}
	return r
}
