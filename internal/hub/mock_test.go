package hub

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	model   = "acme/tiny"
	commit1 = "1111111111111111111111111111111111111111"
	commit2 = "2222222222222222222222222222222222222222"
)

// mockHub serves one model as the hub does: small files itself, weights from another host.
type mockHub struct {
	*httptest.Server
	home string

	mu      sync.Mutex
	commit  string
	files   map[string]string
	gate    string // the token that it asks for, if any
	corrupt bool   // whether storage sends wrong bytes
	busy    int    // how many more requests it turns away
	sent    []string
}

func newHub(t *testing.T) *mockHub {
	h := &mockHub{home: t.TempDir(), commit: commit1, files: map[string]string{
		configFile: `{"model_type": "llama"}`, tokenizerFile: "words", "chat_template.jinja": "turns",
		weightsFile: "numbers", "README.md": "unwanted", "pytorch_model.bin": "unwanted too",
	}}
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		defer h.mu.Unlock()
		if r.Header.Get("Authorization") != "" {
			t.Error("the token reached the storage host")
		}
		h.send(w, r, h.corrupt)
	}))
	h.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.resolve(w, r, storage.URL)
	}))
	t.Cleanup(storage.Close)
	t.Cleanup(h.Close)
	for _, variable := range []string{"HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN", "HF_TOKEN_PATH"} {
		t.Setenv(variable, "")
	}
	for _, variable := range formerNames {
		t.Setenv(variable, "")
	}
	firstWait = time.Millisecond
	t.Setenv("HF_HOME", h.home)
	t.Setenv("HF_ENDPOINT", h.URL+"/")
	return h
}

func (h *mockHub) resolve(w http.ResponseWriter, r *http.Request, storage string) {
	refuse := func(status int, code string) {
		w.Header().Set("X-Error-Code", code)
		w.WriteHeader(status)
	}
	id, rest, _ := strings.Cut(r.URL.EscapedPath()[1:], "/resolve/")
	revision, name, _ := strings.Cut(rest, "/")
	content, exists := h.files[name]
	w.Header().Set("X-Repo-Commit", h.commit)
	switch {
	case h.busy > 0:
		h.busy--
		refuse(http.StatusTooManyRequests, "")
	case r.URL.Path == "/api/datasets/acme/quiz/revision/main":
		var files []map[string]string
		for name := range h.files {
			files = append(files, map[string]string{"rfilename": name})
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"sha": h.commit, "siblings": files})
	case id == "acme/renamed":
		http.Redirect(w, r, "/"+model+"/resolve/"+rest, http.StatusTemporaryRedirect)
	case id != model && id != "datasets/acme/quiz":
		refuse(http.StatusUnauthorized, "RepoNotFound")
	case h.gate != "" && r.Header.Get("Authorization") != "Bearer "+h.gate:
		refuse(http.StatusForbidden, "GatedRepo")
	case !slices.Contains([]string{"main", "refs%2Fpr%2F1", h.commit}, revision):
		refuse(http.StatusNotFound, "RevisionNotFound")
	case !exists:
		refuse(http.StatusNotFound, "EntryNotFound")
	case path.Ext(name) == ".safetensors", path.Ext(name) == ".parquet":
		w.Header().Set("X-Linked-Etag", `"`+hash(content)+`"`)
		w.Header().Set("X-Linked-Size", fmt.Sprint(len(content)))
		http.Redirect(w, r, storage+"/"+name, http.StatusFound)
	default:
		w.Header().Set("ETag", `W/"`+hash(content)[:40]+`"`)
		h.send(w, r, false)
	}
}

func (h *mockHub) send(w http.ResponseWriter, r *http.Request, corrupt bool) {
	name := r.URL.Path[1:]
	if _, rest, isResolved := strings.Cut(r.URL.EscapedPath(), "/resolve/"); isResolved {
		_, name, _ = strings.Cut(rest, "/")
	}
	content := h.files[name]
	if corrupt {
		content = strings.ToUpper(content)
	}
	if r.Method == http.MethodGet {
		h.sent = append(h.sent, name)
	}
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
}

// expectSent checks which files were downloaded since the last check.
func (h *mockHub) expectSent(t *testing.T, names ...string) {
	t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	if !slices.Equal(h.sent, names) {
		t.Errorf("downloaded %q, want %q", h.sent, names)
	}
	h.sent = nil
}

func (h *mockHub) shard(index string) {
	delete(h.files, weightsFile)
	h.files[indexFile] = index
	h.files["1.safetensors"], h.files["2.safetensors"] = "one", "two"
}

func (h *mockHub) inCache(name string) string {
	return filepath.Join(h.home, "hub", "models--acme--tiny", name)
}

func hash(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func acceptAll(string) error { return nil }

func mustDownload(t *testing.T, name string) (dir, progress string) {
	t.Helper()
	var printed strings.Builder
	dir, err := Download(t.Context(), name, &printed, acceptAll)
	if err != nil {
		t.Fatal(err)
	}
	return dir, printed.String()
}

func mustFail(t *testing.T, name, message string) {
	t.Helper()
	if _, err := Download(t.Context(), name, io.Discard, acceptAll); err == nil || !strings.Contains(err.Error(), message) {
		t.Errorf("%s: got %v, want %q", name, err, message)
	}
}
