package main

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/train/recipe"
)

func TestEveryMethodTrainsWithNativeCalls(t *testing.T) {
	enterReleased(t)
	check(t, os.CopyFS("caller", os.DirFS(filepath.Join(packageDir, "testdata/native/model"))))
	hook := &recorder{}
	server := httptest.NewServer(hook)
	defer server.Close()
	settings := []string{"episode.protocol=native", "episode.context=128", "reward.show=logprobs,tokens", "reward.url=" + server.URL}
	for _, name := range recipe.Names()[:6] {
		t.Run(name, func(t *testing.T) {
			const train = "train --config runs/%s/config.yaml --model caller --steps 1 --out %[1]s --set reward.price.search=0.01 --set %s"
			mustRun(t, fmt.Sprintf(train, name, strings.Join(settings, " --set ")))
			m := metricsOf(t, name)[0]
			if m["searches"] < 0.8 || m["invalid_rate"] > 0.2 || m["format_rate"] < 0.7 || m["updates"] == 0 {
				t.Errorf("got %v", m)
			}
			if m["reward/search_price"] >= 0 {
				t.Error("searches were free")
			}
			trained := hook.take()
			mustRun(t, fmt.Sprintf("eval --rollouts %s --json --set reward.url=%s", name, server.URL))
			rescored := hook.take()
			for _, request := range trained {
				if !slices.Contains(rescored, request) || !strings.Contains(request, `"logprobs":[`) {
					t.Errorf("the hook did not get this request again, or it lacks what was asked for: %.2000s", request)
				}
			}
		})
	}
}
