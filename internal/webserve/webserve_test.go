package webserve

import (
	"context"
	"net"
	"net/http"
	"strings"
	"testing"
)

func TestGuards(t *testing.T) {
	for _, c := range []struct {
		key, host, body string
		headers         http.Header
		want            int
	}{
		{host: "localhost:1", body: "1", want: 200},
		{host: "[::1]", body: "1", want: 200},
		{host: "rebound.test", body: "1", want: 403},
		{body: "1", headers: http.Header{"Origin": {"http://page.test"}, "Content-Type": {"text/plain"}}, want: 415},
		{body: "{", want: 400},
		{body: strings.Repeat(" ", 1<<20) + "1", want: 413},
		{key: "k", body: "1", want: 401},
		{key: "k", body: "1", headers: http.Header{"Authorization": {"Bearer kk"}}, want: 401},
		{key: "k", host: "proxy.test", body: "1", headers: http.Header{"Authorization": {"Bearer k"}}, want: 200},
	} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		ctx, stop := context.WithCancel(t.Context())
		ended := make(chan error)
		routes := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { Read(w, r, 1<<20, new(int)) })
		go func() { ended <- Run(ctx, listener, c.key, routes) }()
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+listener.Addr().String(), strings.NewReader(c.body))
		request.Host = c.host
		if c.headers != nil {
			request.Header = c.headers
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		stop()
		if response.StatusCode != c.want || <-ended != nil {
			t.Errorf("key %q, host %q, %v: got %s, want %d", c.key, c.host, c.headers, response.Status, c.want)
		}
	}
}
