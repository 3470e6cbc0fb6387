package main

import (
	"fmt"
	"os"
	"runtime"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/recipe"
)

// measure adds what has been used since it was last called.
func (k *keeper) measure(m train.Metrics) {
	// A resumed run starts with nothing cached, and is to match this one.
	if k.model.Forget(); k.settings.Deterministic && k.helper != nil && k.helper.loaded != nil {
		k.helper.loaded.Forget()
	}
	count := func(name string, total int64) {
		m[name], k.totals[name] = float64(total)-k.totals[name], float64(total)
	}
	if prefilled, sampled := k.model.TokensComputed(); k.settings.Recipe != recipe.Supervised {
		count("prefilled_tokens", prefilled)
		count("sampled_tokens", sampled)
	}
	if k.servers != nil {
		prompted, sampled := k.servers.TokensComputed()
		count("sampler/prompt_tokens", prompted)
		count("sampler/sampled_tokens", sampled)
		m["sampler/servers"] = float64(k.servers.Alive())
	}
	if server, canFail := k.searched.Searcher.(interface{ Failures() int64 }); canFail {
		count("retriever/failures", server.Failures())
	}
	if k.searched.showsSnippets() {
		delete(m, "recall")
	}
	m["memory/device_bytes"], m["goroutines"] = float64(k.device.PeakBytes()), float64(runtime.NumGoroutine())
	var size, resident int
	text, _ := os.ReadFile("/proc/self/statm") // without which the metric is absent
	if _, err := fmt.Sscan(string(text), &size, &resident); err == nil {
		m["memory/host_bytes"] = float64(resident * os.Getpagesize())
	}
}
