package work

// FLOPs counts a job's useful arithmetic. A prefix that episodes share counts once, causal attention counts only the keys
// that are seen, logits count only where a token is sampled or trained, and nothing that is computed again counts.
func (j Job) FLOPs(s Shape) float64 {
	const backwardToo = 3 // a backward pass is twice a forward one
	switch j.Name {
	case HeadLoss:
		return backwardToo * 2 * float64(j.Loss.Positions/4) * float64(j.Loss.Vocabulary*j.Loss.Width)
	case Backward:
		tokens := len(j.Groups[0].Prompt) - 1
		return backwardToo * (s.layerFLOPs(0, tokens) + s.headFLOPs(tokens))
	}
	var prompts, episodes float64
	for _, group := range j.Groups {
		prompts += s.layerFLOPs(0, len(group.Prompt))
		for _, turns := range group.Episodes {
			length := 0
			for _, turn := range turns {
				length += turn.Sampled + len(turn.Observation)
				episodes += s.headFLOPs(turn.Sampled)
			}
			episodes += s.layerFLOPs(len(group.Prompt), length)
		}
	}
	if j.Name == Decode {
		return episodes
	}
	const samplingAndReference = 2
	return (samplingAndReference + backwardToo) * (prompts + episodes)
}

func (s Shape) kvWidth() int         { return s.HeadDim * s.KVHeads }
func (s Shape) attentionLayers() int { return s.Layers - s.RecurrentLayers() }

// stateSize counts the numbers in one sequence's recurrent states.
func (s Shape) stateSize() int { return s.RecurrentLayers() * s.ValueHeads * s.KeyDim * s.ValueDim }

// layerWeights counts those of all the layers.
func (s Shape) layerWeights() int {
	attention := 2*s.Heads*s.HeadDim + 2*s.kvWidth()
	if s.RecurrentLayers() > 0 { // beside which attention has a gate
		attention += s.Heads * s.HeadDim
	}
	recurrent := 2*s.KeyHeads*s.KeyDim + 3*s.ValueHeads*s.ValueDim
	return s.Width * (s.attentionLayers()*attention + s.RecurrentLayers()*recurrent + s.Layers*3*s.MLPWidth)
}

// layerFLOPs is for some tokens that follow others.
func (s Shape) layerFLOPs(before, tokens int) float64 {
	attending := 4 * s.attentionLayers() * s.Heads * s.HeadDim * (before + tokens/2)
	return float64(tokens) * float64(2*s.layerWeights()+6*s.stateSize()+attending)
}

func (s Shape) headFLOPs(tokens int) float64 {
	return 2 * float64(tokens) * float64(s.Vocabulary*s.Width)
}

// DecodeBytes is what a Decode job must read: at each step the weights, and every row's cache.
func (j Job) DecodeBytes(s Shape) float64 {
	group := j.Groups[0]
	steps := group.Episodes[0][0].Sampled
	cache := len(j.Groups) * (len(group.Prompt) + steps/2) * s.attentionLayers() * 2 * s.kvWidth()
	states := 4 * len(j.Groups) * s.stateSize()
	return float64(steps * (j.DType().Size()*(s.layerWeights()+s.Vocabulary*s.Width+cache) + states))
}
