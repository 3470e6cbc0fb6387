package view

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// A browser is a page of Chromium, driven through its DevTools protocol on a pair of pipes.
type browser struct {
	t        testing.TB
	commands *os.File
	replies  *bufio.Reader
	session  string
	sent     int
}

// A screen is as DevTools describes one.
type screen struct {
	Width  int     `json:"width"`
	Height int     `json:"height"`
	Scale  float64 `json:"deviceScaleFactor"`
	Mobile bool    `json:"mobile"`
}

var desk, phone = screen{1280, 900, 2, false}, screen{390, 844, 3, true}

func startBrowser(t testing.TB) *browser {
	program, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("needs chromium")
	}
	itsCommands, commands, err := os.Pipe()
	check(t, err)
	replies, itsReplies, err := os.Pipe()
	check(t, err)
	profile, err := os.MkdirTemp("", "chromium") // not the test's own, whose removal would fail while the browser's children still write
	check(t, err)
	process := exec.Command(program, "--headless", "--no-sandbox", "--disable-gpu", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--user-data-dir="+profile, "--remote-debugging-pipe")
	process.ExtraFiles = []*os.File{itsCommands, itsReplies}
	check(t, process.Start())
	_, _ = itsCommands.Close(), itsReplies.Close()
	t.Cleanup(func() {
		_ = commands.Close() // at which it ends
		_ = process.Wait()
		_ = replies.Close()
		_ = os.RemoveAll(profile)
	})
	b := &browser{t: t, commands: commands, replies: bufio.NewReader(replies)}
	var opened struct{ TargetID, SessionID string }
	b.call("Target.createTarget", object{"url": "about:blank"}, &opened)
	b.call("Target.attachToTarget", object{"targetId": opened.TargetID, "flatten": true}, &opened)
	b.session = opened.SessionID
	b.call("Runtime.enable", nil, nil)
	b.call("Emulation.setFocusEmulationEnabled", object{"enabled": true}, nil)
	b.resize(desk)
	return b
}

// call also fails the test at any exception that the page has thrown meanwhile.
func (b *browser) call(method string, params, result any) {
	b.t.Helper()
	b.sent++
	command := object{"id": b.sent, "method": method}
	if params != nil {
		command["params"] = params
	}
	if b.session != "" {
		command["sessionId"] = b.session
	}
	text, _ := json.Marshal(command)
	_, err := b.commands.Write(append(text, 0))
	check(b.t, err)
	for {
		text, err := b.replies.ReadBytes(0)
		check(b.t, err)
		var reply struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
		}
		check(b.t, json.Unmarshal(text[:len(text)-1], &reply))
		if reply.Method == "Runtime.exceptionThrown" {
			b.t.Fatalf("the page threw %s", text)
		}
		if reply.ID != b.sent {
			continue
		}
		if reply.Error != nil && !strings.Contains(string(reply.Error), "navigated") {
			b.t.Fatalf("%s: %s", method, reply.Error)
		}
		if result != nil && reply.Result != nil {
			check(b.t, json.Unmarshal(reply.Result, result))
		}
		return
	}
}

func (b *browser) resize(s screen) {
	b.call("Emulation.setDeviceMetricsOverride", s, nil)
	b.call("Emulation.setTouchEmulationEnabled", object{"enabled": s.Mobile}, nil)
}

// helpers are in scope of every expression.
const helpers = `const all = s => [...document.querySelectorAll(s)], one = s => all(s)[0], texts = s => all(s).map(e => e.innerText);`

// eval returns an expression's value as text, or else what it threw.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	var reply struct {
		Result struct{ Value, Description string }
	}
	script := fmt.Sprintf("(async () => { %s return String(await (%s)); })()", helpers, expression)
	b.call("Runtime.evaluate", object{"expression": script, "awaitPromise": true}, &reply)
	return strings.Join(strings.Fields(reply.Result.Value+reply.Result.Description), " ")
}

// want waits until an expression has a value.
func (b *browser) want(expression, want string) {
	b.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		got := b.eval(expression)
		if got == want {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("%s is %.400q, want %q", expression, got, want)
		}
	}
}

// load starts from nothing, as a bookmark would.
func (b *browser) load(url string) {
	b.t.Helper()
	b.call("Page.navigate", object{"url": "about:blank"}, nil)
	b.want("location.href", "about:blank")
	b.call("Page.navigate", object{"url": url}, nil)
	b.want(`texts("#detail h2, #listNotes p").length > 0`, "true")
}

// placeIn returns the point at a share of an element's width, once that is in view.
func (b *browser) placeIn(selector string, share float64) object {
	b.t.Helper()
	b.eval(fmt.Sprintf(`one(%q).scrollIntoView({block: "nearest"})`, selector))
	var x, y float64
	const point = `(box => (box.left + %v * box.width) + " " + (box.top + box.height / 2))(one(%q).getBoundingClientRect())`
	place := b.eval(fmt.Sprintf(point, share, selector))
	if _, err := fmt.Sscan(place, &x, &y); err != nil {
		b.t.Fatalf("%s: %s", selector, place)
	}
	return object{"x": x, "y": y}
}

func (b *browser) mouse(place object, kinds ...string) {
	for _, kind := range kinds {
		event := object{"type": kind, "x": place["x"], "y": place["y"]}
		if kind != "mouseMoved" {
			event["button"], event["clickCount"] = "left", 1
		}
		b.call("Input.dispatchMouseEvent", event, nil)
	}
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.mouse(b.placeIn(selector, 0.5), "mouseMoved", "mousePressed", "mouseReleased")
}

func (b *browser) tap(place object) {
	b.call("Input.dispatchTouchEvent", object{"type": "touchStart", "touchPoints": []object{place}}, nil)
	b.call("Input.dispatchTouchEvent", object{"type": "touchEnd", "touchPoints": []object{}}, nil)
}

func (b *browser) press(keys ...string) {
	codes := map[string]int{"Tab": 9, "Enter": 13, "End": 35, "Home": 36, "ArrowLeft": 37, "ArrowRight": 39, "ArrowDown": 40}
	for _, key := range keys {
		event := object{"type": "keyDown", "key": key, "windowsVirtualKeyCode": codes[key]}
		if key == "Enter" {
			event["text"] = "\r"
		}
		b.call("Input.dispatchKeyEvent", event, nil)
		b.call("Input.dispatchKeyEvent", object{"type": "keyUp", "key": key, "windowsVirtualKeyCode": codes[key]}, nil)
	}
}

// photograph saves a screenshot in the folder that FORAGE_TEST_SCREENSHOTS names, if it is set.
func (b *browser) photograph(name string) {
	dir := os.Getenv("FORAGE_TEST_SCREENSHOTS")
	if dir == "" {
		return
	}
	var reply struct{ Data string }
	b.call("Page.captureScreenshot", nil, &reply)
	picture, err := base64.StdEncoding.DecodeString(reply.Data)
	check(b.t, err)
	check(b.t, os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o600))
}
