package hub

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const twoShards = `{"weight_map": {"a": "2.safetensors", "b": "1.safetensors", "c": "2.safetensors"}}`

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

func expectFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func TestWritesPythonsLayout(t *testing.T) {
	h := newHub(t)
	dir, _ := mustDownload(t, model)
	h.expectSent(t, configFile, "chat_template.jinja", tokenizerFile, weightsFile)
	if want := h.inCache("snapshots/" + commit1); dir != want {
		t.Errorf("got %s, want %s", dir, want)
	}
	if link, _ := os.Readlink(filepath.Join(dir, weightsFile)); link != "../../blobs/"+hash("numbers") {
		t.Errorf("the weights link to %q", link)
	}
	expectFile(t, filepath.Join(dir, weightsFile), "numbers")
	expectFile(t, h.inCache("refs/main"), commit1)

	if _, progress := mustDownload(t, model); progress != "" {
		t.Errorf("a second call printed %q", progress)
	}
	h.expectSent(t)
}

func TestReusesBlobsAndMendsCutOnes(t *testing.T) {
	h := newHub(t)
	write(t, h.inCache("blobs/"+hash("numbers")), "numbers")
	write(t, h.inCache("blobs/"+hash("words")[:40]), "wo")
	dir, _ := mustDownload(t, model)
	h.expectSent(t, configFile, "chat_template.jinja", tokenizerFile)
	expectFile(t, filepath.Join(dir, tokenizerFile), "words")
}

func TestShards(t *testing.T) {
	h := newHub(t)
	h.shard(twoShards)
	dir, _ := mustDownload(t, model)
	h.expectSent(t, configFile, indexFile, "chat_template.jinja", tokenizerFile, "1.safetensors", "2.safetensors")

	t.Setenv("HF_HUB_OFFLINE", "1")
	mustDownload(t, model)
	if err := os.Remove(filepath.Join(dir, "2.safetensors")); err != nil {
		t.Fatal(err)
	}
	mustFail(t, model, "not complete in the cache, and TRANSFORMERS_OFFLINE or HF_HUB_OFFLINE is set")
	h.expectSent(t)
}

func TestRefusalPrecedesTheWeights(t *testing.T) {
	h := newHub(t)
	unsupported := errors.New("unsupported")
	refuse := func() {
		t.Helper()
		_, err := Download(t.Context(), model, io.Discard, func(path string) error {
			expectFile(t, path, h.files[configFile])
			return unsupported
		})
		if !errors.Is(err, unsupported) {
			t.Errorf("got %v", err)
		}
	}
	refuse()
	h.expectSent(t, configFile)

	mustDownload(t, model)
	h.Close()
	refuse()
}

func TestWorksWithoutTheHub(t *testing.T) {
	h := newHub(t)
	names := []string{model, model + "@" + commit1, model + "@refs/pr/1", "acme/renamed"}
	dirs := map[string]string{}
	for _, name := range names {
		dirs[name], _ = mustDownload(t, name)
	}
	h.Close()
	for _, name := range names {
		if dir, progress := mustDownload(t, name); dir != dirs[name] || !strings.Contains(progress, "Using the cached copy") {
			t.Errorf("%s: got %s and printed %q", name, dir, progress)
		}
	}
	mustFail(t, model+"@v2", "cannot be reached at "+h.URL)
}

func TestABusyHubIsWaitedForUnlessTheModelIsCached(t *testing.T) {
	h := newHub(t)
	h.busy = mostRetries + 1
	mustFail(t, model, "429 Too Many Requests")
	for _, want := range []string{"since the hub answered 429", "Using the cached copy"} {
		h.busy = mostRetries
		if _, progress := mustDownload(t, model); !strings.Contains(progress, want) {
			t.Errorf("it printed %q, want %q", progress, want)
		}
	}
}

func TestFailedUpdateKeepsTheOldSnapshot(t *testing.T) {
	h := newHub(t)
	mustDownload(t, model)
	h.commit, h.files[weightsFile] = commit2, "better numbers"
	h.corrupt = true
	mustFail(t, model, "SHA-256")
	expectFile(t, h.inCache("refs/main"), commit1)

	h.corrupt = false
	h.sent = nil
	dir, _ := mustDownload(t, model)
	h.expectSent(t, weightsFile)
	expectFile(t, filepath.Join(dir, weightsFile), "better numbers")
	expectFile(t, h.inCache("refs/main"), commit2)
}

func TestGatedModel(t *testing.T) {
	h := newHub(t)
	h.gate = "right"
	mustFail(t, model, "is gated: accept its terms at "+h.URL+"/acme/tiny, then set HF_TOKEN")
	write(t, filepath.Join(h.home, "token"), "right\n")
	mustDownload(t, model)
	t.Setenv("HF_TOKEN", "wrong")
	mustFail(t, model, "your token has no access")
}

func TestBadNames(t *testing.T) {
	h := newHub(t)
	mustFail(t, "acme/absent", "acme/absent was not found")
	mustFail(t, model+"@v9", `has no revision "v9"`)
	for _, name := range []string{"", "tiny", "../tiny", "a/b/c", model + "@", model + "@../../x"} {
		mustFail(t, name, "owner/name")
	}
	h.expectSent(t)
}

func TestBadRepos(t *testing.T) {
	for message, spoil := range map[string]func(*mockHub){
		"has no file config.json":    func(h *mockHub) { delete(h.files, configFile) },
		"has no file tokenizer.json": func(h *mockHub) { delete(h.files, tokenizerFile) },
		"has no safetensors weights": func(h *mockHub) { delete(h.files, weightsFile) },
		"lists no shards":            func(h *mockHub) { h.shard(`{}`) },
		"not a safetensors file":     func(h *mockHub) { h.shard(`{"weight_map": {"a": "../1.safetensors"}}`) },
		"gives no commit":            func(h *mockHub) { h.commit = "../elsewhere" },
		"has no file 2.safetensors": func(h *mockHub) {
			h.shard(twoShards)
			delete(h.files, "2.safetensors")
		},
	} {
		h := newHub(t)
		spoil(h)
		mustFail(t, model, message)
		for _, name := range h.sent {
			if filepath.Ext(name) == ".safetensors" {
				t.Errorf("%s: %s was downloaded in vain", message, name)
			}
		}
	}
}

func TestCacheLocation(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	steps := []struct{ variable, value, want string }{
		{"XDG_CACHE_HOME", "", "/home/ada/.cache/huggingface/hub"},
		{"XDG_CACHE_HOME", "/xdg", "/xdg/huggingface/hub"},
		{"HF_HOME", "~/hf", "/home/ada/hf/hub"},
		{"HUGGINGFACE_HUB_CACHE", "/older", "/older"},
		{"HF_HUB_CACHE", "/models", "/models"},
	}
	for _, step := range steps {
		t.Setenv(step.variable, "")
	}
	for _, step := range steps {
		t.Setenv(step.variable, step.value)
		if got, err := cacheDir(); got != step.want {
			t.Errorf("with %s=%s: got %s (%v), want %s", step.variable, step.value, got, err, step.want)
		}
	}
}

func TestConfigComesAlone(t *testing.T) {
	h := newHub(t)
	path, err := Config(t.Context(), model, io.Discard)
	h.expectSent(t, configFile)
	if err != nil || path != h.inCache("snapshots/"+commit1+"/"+configFile) {
		t.Errorf("got %s and %v", path, err)
	}
	mustDownload(t, model)
	t.Setenv("HF_HUB_OFFLINE", "1")
	if cached, err := Config(t.Context(), model, io.Discard); cached != path || err != nil {
		t.Errorf("offline, got %s and %v", cached, err)
	}
	if _, err := Config(t.Context(), "other/model", io.Discard); err == nil || !strings.Contains(err.Error(), "not in the cache") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAModelThatSeesImagesGetsItsProcessor(t *testing.T) {
	for config, want := range map[string]bool{`{"vision_config": {}}`: true, `{}`: false} {
		h := newHub(t)
		h.files[configFile], h.files[processorFiles[0]] = config, "pixels"
		dir, _ := mustDownload(t, model)
		if exists(filepath.Join(dir, processorFiles[0])) != want {
			t.Errorf("with the config %s, want the processor: %v", config, want)
		}
	}
}
