package main

import (
	"crypto/sha1"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

func TestADryRunDownloadsNoWeights(t *testing.T) {
	commit := strings.Repeat("1", 40)
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := path.Base(r.URL.Path)
		if strings.Contains(name, "safetensors") {
			t.Errorf("%s %s", r.Method, r.URL)
		}
		file := filepath.Join(packageDir, "testdata/released/model", name)
		w.Header().Set("X-Repo-Commit", commit)
		if _, err := os.Stat(file); err != nil {
			w.Header().Set("X-Error-Code", "EntryNotFound")
		}
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha1.Sum([]byte(name))))
		http.ServeFile(w, r, file)
	}))
	defer hub.Close()
	enterReleased(t)
	variables := map[string]string{"HF_ENDPOINT": hub.URL, "HF_HOME": t.TempDir(), "HF_HUB_CACHE": "", "HF_HUB_OFFLINE": ""}
	for variable, value := range variables {
		t.Setenv(variable, value)
	}
	printed := mustRun(t, "train --config runs/zerosearch/config.yaml --model acme/policy --set chat.model=acme/simulator --dry-run")
	text := strings.Join(printed, "\n")
	if !strings.Contains(text, "acme/simulator@"+commit+" beside it") || !strings.Contains(text, "the second model") {
		t.Errorf("the plan and its estimate lack the simulator:\n%s", text)
	}
}
