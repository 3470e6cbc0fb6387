package local_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/forage/forage/internal/golden"
	"github.com/forage/forage/internal/shareddata"
	"github.com/forage/forage/search"
	"github.com/forage/forage/search/remote"
	"github.com/forage/forage/tokenize"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// searchR1Digests are from testdata/make_search_r1.py. They are digests, so that the authors' prompt is not copied.
type searchR1Digests struct{ Prompts, Observations []string }

func digest(tokens []int32) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, tokens)))
}

type fixedHits []search.Hit

func (h fixedHits) Search(context.Context, string, int) ([]search.Hit, error) { return h, nil }

// searchR1Env follows the paper's config, with Qwen2.5's tokenizer.
func searchR1Env(t *testing.T) (env *rollout.Env, want searchR1Digests) {
	config, err := recipe.ReadConfig("../../../examples/papers/search-r1.yaml")
	check(t, err)
	s, err := recipe.Load(true, config...)
	check(t, err)
	check(t, s.FitContext(true, 32768))
	tokenizer, err := tokenize.Load(shareddata.QwenTokenizer(t, "Qwen2.5-7B-Instruct"))
	check(t, err)
	t.Cleanup(tokenizer.Close)
	check(t, json.Unmarshal([]byte(golden.Read(t, "testdata/search_r1.json")), &want))
	return &rollout.Env{Protocol: s.Episode, Tokenizer: tokenizer}, want
}

func TestARowsOwnPromptHasTheTokensOfTransformers(t *testing.T) {
	env, want := searchR1Env(t)
	file, err := dataset.Read(shareddata.Path(t, "parquet/searchr1_nq_test.parquet"))
	check(t, err)
	tasks := rollout.Tasks(file)
	var all []int32
	for _, task := range tasks {
		root, err := env.Root(t.Context(), task, 0)
		check(t, err)
		all = append(all, root.Observation...)
	}
	if got := []string{fmt.Sprint(len(tasks)), digest(all)}; !slices.Equal(got, want.Prompts) {
		t.Errorf("the rows and their tokens' digest are %v, want %v", got, want.Prompts)
	}

	closed, err := eval.Settings{ClosedPrompt: "Say: {question}"}.Env(*env, eval.Closed)
	check(t, err)
	root, err := closed.Root(t.Context(), tasks[0], 0)
	check(t, err)
	if text := env.Tokenizer.Decode(root.Observation); !strings.Contains(text, "Say: ") {
		t.Errorf("the mode closed has the prompt %q", text)
	}
	tasks[2].Prompt = nil
	_, err = env.Root(t.Context(), tasks[2], 0)
	if err == nil || !strings.Contains(err.Error(), `.parquet:3: the question has no "prompt"`) {
		t.Errorf("a row with no prompt gave %v", err)
	}
	tasks[3].Prompt[0].Role = "human"
	_, err = env.Root(t.Context(), tasks[3], 0)
	if err == nil || !strings.Contains(err.Error(), `.parquet:4: a message of the question's "prompt" has the role "human"`) {
		t.Errorf("a message of an unknown role gave %v", err)
	}
}

func TestAnObservationHasTheTokensOfSearchR1(t *testing.T) {
	env, want := searchR1Env(t)
	var corpus fixedHits
	for document, err := range search.ReadCorpus(search.CorpusOptions{}, shareddata.Path(t, "corpus/searchr1_corpus.jsonl")) {
		check(t, err)
		corpus = append(corpus, search.Hit{Document: document})
	}
	var got []string
	for _, top := range []int{1, 3, 4, 5} {
		for first := range len(corpus) - top + 1 {
			env.Searcher = corpus[first:][:top]
			turn := &rollout.Turn{Parent: &rollout.Turn{}, Call: rollout.Call{Tool: rollout.Search}}
			check(t, env.Execute(t.Context(), turn))
			got = append(got, digest(turn.Observation))

			// What a reward takes as shown is what the model reads.
			shown, last := env.Tokenizer.Decode(turn.Observation), turn.Hits[len(turn.Hits)-1]
			_, rest, isShown := strings.Cut(shown, last.Text)
			if !isShown || last.Text != corpus[first+len(turn.Hits)-1].Text && rest != "" || len(rest) > 60 {
				t.Errorf("the last hit is %q, of the observation %q", last.Text, shown)
			}
		}
	}
	if !slices.Equal(got, want.Observations) {
		t.Errorf("the observations' digests are %v, want %v", got, want.Observations)
	}
}

// Search-R1 shows the first line of a row's contents as it is, whether that comes from an index or from a server.
func TestATitleKeepsItsQuotesOrItsLackOfThem(t *testing.T) {
	env, _ := searchR1Env(t)
	path := filepath.Join(t.TempDir(), "corpus.jsonl")
	check(t, os.WriteFile(path, []byte(`{"contents": "Bath\nA town."}`+"\n"+`{"contents": "\"York\"\nA city."}`), 0o644))
	var corpus fixedHits
	for document, err := range search.ReadCorpus(search.CorpusOptions{}, path) {
		check(t, err)
		corpus = append(corpus, search.Hit{Document: document})
	}
	routes := http.NewServeMux()
	remote.Handle(routes, corpus, 2)
	server := httptest.NewServer(routes)
	defer server.Close()
	client, err := remote.NewClient(remote.Options{URL: server.URL + "/retrieve", Timeout: time.Minute, Concurrency: 1, Batch: 1})
	check(t, err)
	defer client.Close()
	served, err := client.Search(t.Context(), "a", 2)
	check(t, err)
	for _, hits := range [][]search.Hit{corpus, served} {
		if got := env.Passages(hits); got != "Doc 1(Title: Bath) A town.\nDoc 2(Title: \"York\") A city." {
			t.Errorf("the model reads %q", got)
		}
	}
}
