package web

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/forage/forage/internal/httpcall"
)

// A page is a result as both services give it, and as the cache keeps it.
type page struct {
	Title   string `json:"title"`
	Link    string `json:"link"`
	Snippet string `json:"snippet"`
}

type service struct {
	url       string
	authorize func(r *http.Request, key string)
	ask       func(ctx context.Context, server *httpcall.Client, query string, count int) ([]page, error)
}

var services = map[string]service{
	"serper":  {"https://google.serper.dev", keyInHeader, askSerper},
	"serpapi": {"https://serpapi.com", keyInQuery, askSerpAPI},
}

func keyInHeader(r *http.Request, key string) { r.Header.Set("X-API-KEY", key) }

func keyInQuery(r *http.Request, key string) { r.URL.RawQuery += "&api_key=" + url.QueryEscape(key) }

func askSerper(ctx context.Context, server *httpcall.Client, query string, count int) (pages []page, err error) {
	err = server.Post(ctx, "/search", map[string]any{"q": query, "num": count}, func(body []byte) error {
		var reply struct {
			Organic          []page
			SearchParameters any
		}
		if json.Unmarshal(body, &reply) != nil || reply.Organic == nil && reply.SearchParameters == nil {
			return notResults(body)
		}
		pages = reply.Organic
		return nil
	})
	return pages, err
}

func askSerpAPI(ctx context.Context, server *httpcall.Client, query string, count int) (pages []page, err error) {
	parameters := url.Values{"engine": {"google"}, "q": {query}, "num": {strconv.Itoa(count)}}
	err = server.Get(ctx, "/search.json", parameters, func(body []byte) error {
		var reply struct {
			Results  []page                  `json:"organic_results"`
			Metadata struct{ Status string } `json:"search_metadata"`
		}
		// A search that finds nothing has an "error" too, but succeeds.
		if json.Unmarshal(body, &reply) != nil || reply.Results == nil && reply.Metadata.Status != "Success" {
			return notResults(body)
		}
		pages = reply.Results
		return nil
	})
	return pages, err
}

func notResults(body []byte) error {
	return fmt.Errorf("the response holds no results: %s", httpcall.Complaint(body))
}
