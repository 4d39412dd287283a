package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/limiter/limiter/internal/testserver"
)

var screenshots = flag.String("screenshots", "", "save the dashboard's screenshots in this `directory`")

// chromium is one process for the tests that overlap, because it is slow to start.
var chromium struct {
	sync.Mutex
	users int
	ctx   context.Context
	stop  context.CancelFunc
}

// browser returns a window that shares no cookies with any other.
func browser(t *testing.T) context.Context {
	chromium.Lock()
	defer chromium.Unlock()
	if chromium.users == 0 {
		startChromium(t)
	}
	chromium.users++
	t.Cleanup(func() {
		chromium.Lock()
		defer chromium.Unlock()
		if chromium.users--; chromium.users == 0 {
			chromium.stop()
		}
	})
	ctx, cancel := context.WithTimeout(chromium.ctx, 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx, chromedp.WithNewBrowserContext())
	t.Cleanup(cancel)
	return ctx
}

func startChromium(t *testing.T) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testserver.Program(t, "chromium")),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.WSURLReadTimeout(time.Minute))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	chromium.ctx, _ = chromedp.NewContext(allocator) // stop ends it too
	chromium.stop = stop
	if err := chromedp.Do(chromium.ctx); err != nil {
		stop()
		t.Fatalf("starting Chromium: %v", err)
	}
}

// tab is a page in Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, url string) tab {
	p := tab{t, browser(t)}
	p.do(chromedp.EmulateViewport(1280, 700), chromedp.Navigate(url))
	return p
}

func (p tab) do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	testserver.Must(p.t, chromedp.Do(p.ctx, actions...))
}

func (p tab) eval(script string) string {
	p.t.Helper()
	result, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+script+")"))
	testserver.Must(p.t, err)
	return result
}

func (p tab) want(script, want string) {
	p.t.Helper()
	if got := p.eval(script); got != want {
		p.t.Errorf("%s\ngot  %s\nwant %s", script, got, want)
	}
}

// text returns what an element shows, with single spaces.
func (p tab) text(selector string) string {
	p.t.Helper()
	shown := p.eval(fmt.Sprintf(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join(" ")`, selector))
	return strings.Join(strings.Fields(shown), " ")
}

func (p tab) shows(selector string, texts ...string) {
	p.t.Helper()
	deadline := time.Now().Add(patient)
	for _, text := range texts {
		for !strings.Contains(p.text(selector), text) {
			if time.Now().After(deadline) {
				p.t.Fatalf("%s does not show %q:\n%s", selector, text, p.text(selector))
			}
			time.Sleep(50 * time.Millisecond)
		}
	}
}

// refresh spares a test the wait for the next poll.
func (p tab) refresh() {
	p.t.Helper()
	p.eval("update()")
}

// tabTo presses Tab until the focus is on a match for selector.
func (p tab) tabTo(selector string) {
	p.t.Helper()
	for range 60 {
		if p.eval(fmt.Sprintf("document.activeElement.matches(%q)", selector)) == "true" {
			return
		}
		p.do(chromedp.KeyEvent(kb.Tab))
	}
	p.t.Fatalf("the keyboard does not reach %s", selector)
}

func (p tab) press(selector string) {
	p.t.Helper()
	p.tabTo(selector)
	p.do(chromedp.KeyEvent(kb.Enter))
}

func (p tab) lookUp(text string) {
	p.t.Helper()
	p.tabTo("#who")
	p.eval(`document.activeElement.value = ""`)
	p.do(chromedp.KeyEvent(text), chromedp.KeyEvent(kb.Enter))
	p.shows("#found", ", "+strings.TrimSpace(text)+" ")
}

// confirm presses a button, and then the dialog's, once that has shown texts.
func (p tab) confirm(label, reason string, texts ...string) {
	p.t.Helper()
	button := fmt.Sprintf("[aria-label^=%q]", label)
	p.shows(button, strings.Split(label, ":")[0])
	p.press(button)
	p.shows("dialog", texts...)
	p.tabTo("#reason")
	p.do(chromedp.KeyEvent(reason))
	p.save("dialog " + label)
	p.press("#proceed")
}

// wantNoWordBroken finds words that run over two lines, unless they are very long.
func (p tab) wantNoWordBroken() {
	p.t.Helper()
	p.want(`[...document.querySelectorAll("td div:not(.long)")].flatMap(line => [...line.textContent.matchAll(/\w+/g)].filter(word => {
		const range = new Range();
		range.setStart(line.firstChild, word.index);
		range.setEnd(line.firstChild, word.index + word[0].length);
		return range.getClientRects().length > 1;
	})).concat(document.documentElement.scrollWidth > innerWidth ? ["the page is too wide"] : [])`, "")
}

func (p tab) view(width int64, scheme string, options ...chromedp.EmulateViewportOption) {
	p.t.Helper()
	p.do(chromedp.EmulateViewport(width, 700, options...))
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	testserver.Must(p.t, err)
}

func (p tab) save(name string) {
	p.t.Helper()
	if *screenshots == "" {
		return
	}
	p.eval("scrollTo(0, 0)")
	png, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
	testserver.Must(p.t, err)
	testserver.Must(p.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o644))
}
