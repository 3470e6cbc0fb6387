// Package webserve holds what Forage's servers share: listening, guarding, and JSON in and out.
package webserve

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Run serves until ctx ends. On loopback it answers only to the names of loopback, since a web page
// can point a name of its own there. A key, if there is one, must come as a bearer token.
func Run(ctx context.Context, listener net.Listener, key string, routes http.Handler) error {
	address, isTCP := listener.Addr().(*net.TCPAddr)
	isLocal := isTCP && address.IP.IsLoopback()
	server := &http.Server{
		Handler:           guard(routes, key, isLocal),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	// The handlers' contexts have ended too, so they are not long.
	patience, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if server.Shutdown(patience) != nil {
		return server.Close()
	}
	return nil
}

func guard(routes http.Handler, key string, isLocal bool) http.HandlerFunc {
	wanted := sha256.Sum256([]byte("Bearer " + key))
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		given := sha256.Sum256([]byte(r.Header.Get("Authorization")))
		switch {
		case isLocal && key == "" && !namesLoopback(r.Host):
			Refuse(w, http.StatusForbidden, errors.New("this server answers only to localhost and to loopback addresses"))
		case key != "" && subtle.ConstantTimeCompare(given[:], wanted[:]) == 0:
			Refuse(w, http.StatusUnauthorized, errors.New("the API key is missing or wrong: send it as Authorization: Bearer KEY"))
		default:
			routes.ServeHTTP(w, r)
		}
	}
}

func namesLoopback(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	ip := net.ParseIP(strings.Trim(host, "[]"))
	return strings.EqualFold(host, "localhost") || ip.IsLoopback() || ip.IsUnspecified()
}

// Read decodes a request's body, or else refuses the request and returns false.
func Read(w http.ResponseWriter, r *http.Request, mostBytes int64, value any) bool {
	// A browser sends other types to any site without asking it first.
	kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if r.Header.Get("Origin") != "" && kind != "application/json" {
		Refuse(w, http.StatusUnsupportedMediaType, errors.New("a request from a browser must have Content-Type: application/json"))
		return false
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(time.Minute)) // which a test's recorder cannot
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, mostBytes))
	if _, isLarge := errors.AsType[*http.MaxBytesError](err); isLarge {
		Refuse(w, http.StatusRequestEntityTooLarge, fmt.Errorf("the request is larger than the limit of %d MiB", mostBytes>>20))
		return false
	}
	if err == nil {
		_ = control.SetReadDeadline(time.Time{})
		err = json.Unmarshal(body, value)
	}
	if err != nil {
		Refuse(w, http.StatusBadRequest, fmt.Errorf("the request cannot be read: %w", err))
	}
	return err == nil
}

// Write answers with JSON.
func Write(w http.ResponseWriter, status int, value any) {
	body, _ := json.Marshal(value) // of plain values
	body = append(body, '\n')
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_ = Send(w, body) // the client may have left
}

// WritePatience is how long a client may take to read the next piece of a reply.
var WritePatience = time.Minute

// Send writes and flushes part of a reply. It gives up on a client that stops reading, which ends the request's context.
func Send(w http.ResponseWriter, part []byte) error {
	const pieceBytes = 256 << 10
	control := http.NewResponseController(w)
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	for piece := range slices.Chunk(part, pieceBytes) {
		_ = control.SetWriteDeadline(time.Now().Add(WritePatience)) // which a test's recorder cannot
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return control.Flush()
}

// Refuse answers with an error, in OpenAI's layout.
func Refuse(w http.ResponseWriter, status int, err error) {
	kind := strings.ReplaceAll(strings.ToLower(http.StatusText(status)), " ", "_")
	Write(w, status, map[string]any{"error": map[string]string{"message": err.Error(), "type": kind}})
}
