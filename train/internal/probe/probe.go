// Package probe tells retrievers apart by what they find, since the corpus behind a URL can change.
//
// An identity is the URL and then, for each query that was tried, a space and QUERY=HITS, both hashed.
// The identity of an index on this machine is its fingerprint, and that of the web is its name.
package probe

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/forage/forage/search"
)

// fixedQueries let retrievers be compared that were opened for different questions. Stored identities depend on them.
var fixedQueries = []string{"river", "history of a city", "who wrote the book", "year of birth"}

const (
	mostQuestions = 12
	top           = 3
	nothing       = "none"
)

// Identify asks a retriever the fixed queries and a few of the questions, which do not depend on their order.
func Identify(ctx context.Context, retriever search.Searcher, url string, questions []string) (string, error) {
	byHash := map[string]string{}
	for _, question := range questions {
		opening := strings.ToValidUTF8(question[:min(len(question), 400)], "")
		byHash[hash(opening)] = opening
	}
	queries := slices.Clone(fixedQueries)
	for _, key := range slices.Sorted(maps.Keys(byHash))[:min(len(byHash), mostQuestions)] {
		queries = append(queries, byHash[key])
	}
	probes := make([]string, len(queries))
	searches, ctx := errgroup.WithContext(ctx)
	for i, query := range queries {
		searches.Go(func() error {
			hits, err := retriever.Search(ctx, query, top)
			probes[i] = hash(query) + "=" + hashHits(hits)
			return err
		})
	}
	err := searches.Wait()
	return url + " " + strings.Join(probes, " "), err
}

func hash(text string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(text))) }

// hashHits leaves out the scores and the order, which a dense retriever's rounding can change.
func hashHits(hits []search.Hit) string {
	if len(hits) == 0 {
		return nothing
	}
	var documents []string
	for _, hit := range hits {
		documents = append(documents, fmt.Sprintf("{%q %q %q}", hit.ID, hit.Title, hit.Text))
	}
	slices.Sort(documents)
	return hash(strings.Join(documents, ""))
}

func parse(identity string) (name string, found map[string]string) {
	if !strings.HasPrefix(identity, "http://") && !strings.HasPrefix(identity, "https://") {
		return identity, nil
	}
	fields := strings.Fields(identity)
	found = map[string]string{}
	for _, field := range fields[1:] {
		query, hits, _ := strings.Cut(field, "=")
		found[query] = hits
	}
	return fields[0], found
}

// compare counts the queries that both identities have and that found anything, and those of them whose hits differ.
func compare(a, b string) (telling, differing int) {
	_, inA := parse(a)
	_, inB := parse(b)
	for query, hits := range inA {
		other, isShared := inB[query]
		if isShared && (hits != nothing || other != nothing) {
			telling++
		}
		if isShared && hits != other {
			differing++
		}
	}
	return telling, differing
}

// AreSame reports whether two identities are of one corpus. A retriever may move, and one query in ten may find
// other hits, for a near tie. Where no query tells, the names decide.
func AreSame(a, b string) bool {
	if telling, differing := compare(a, b); telling > 0 {
		return 10*differing <= telling
	}
	nameOfA, _ := parse(a)
	nameOfB, _ := parse(b)
	return nameOfA == nameOfB
}

// GoesByName reports that AreSame cannot see what is behind these identities: they are of the web, or one was stored with no queries.
func GoesByName(a, b string) bool {
	_, found := parse(a)
	telling, _ := compare(a, b)
	return strings.HasPrefix(a, "web:") || found != nil && telling == 0
}

// Remedy is what to add to the refusal of two identities that are not the same. It is empty unless their queries tell them apart.
func Remedy(a, b string) string {
	if telling, _ := compare(a, b); telling == 0 || AreSame(a, b) {
		return ""
	}
	return "; if the retriever's results are meant to change, set retriever.changing=true"
}
