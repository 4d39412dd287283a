package engine

import (
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/keys"
	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/serving/clientaddr"
	"github.com/limiter/limiter/internal/serving/inspect"
	"github.com/limiter/limiter/internal/serving/request"
)

// Each mistake in a deployment is logged once, with how to fix it and without any key.

func (l *Limiter[C]) checkMount(m *mount, routes inspect.Routes, handler reflect.Value) {
	for _, method := range l.scope.Methods() {
		if !slices.Contains(m.Methods, method) && method != fasthttp.MethodHead {
			l.fiber.Log.Warn("%q limits the method %q, which the app does not route. Check Config.Methods", l.counter.Name, method)
		}
	}
	if routes.Behind(handler, inspect.CORS) != nil {
		l.fiber.Log.Warn("%q is mounted before the cors middleware, so a browser cannot read its refusals. Mount cors first", l.counter.Name)
	}
}

// checkTimeoutOrder follows a timeout. One that comes before the limiter is on its call stack.
func (l *Limiter[C]) checkTimeoutOrder(c C, d *counting.Decision) {
	if l.abandoned(c) && d.HoldsSlots() && !l.timeoutWarning.Done() && inspect.Calling()&inspect.Timeout == 0 {
		l.timeoutWarning.Warn(l.fiber.Log, "%q limits requests in flight and is mounted before a timeout, so a handler that runs on past the timeout holds no slot. "+
			"Mount the timeout first: timeout.New(fiber.Ctx.Next, config), then the limiter, then the handler", l.counter.Name)
	}
}

var forwardedHeaders = []string{
	fasthttp.HeaderXForwardedFor, fasthttp.HeaderForwarded, "X-Real-Ip", "Cf-Connecting-Ip", "True-Client-Ip", "Fly-Client-Ip", "Cloudfront-Viewer-Address",
}

// firstChecks is how many of the first refusals get checkRefusedPeer. After
// those it is one a second, so that a flood does not pay for it.
const firstChecks = 100

func (m *mount) dueForCheck(now int64) bool {
	if m.refusals.Load() < firstChecks {
		m.refusals.Add(1)
		return true
	}
	second := now / 1e6
	return m.checkedAt.Load() != second && m.checkedAt.Swap(second) != second
}

// checkRefusedPeer looks for a proxy that is being counted as one client.
func (l *Limiter[C]) checkRefusedPeer(r *request.Request) {
	peer, client := clientaddr.Peer(r.Ctx), r.Client()
	if l.proxyWarning.Done() || !clientaddr.Internal(peer) || client.Addr != peer || client.StandIn {
		return
	}
	for _, header := range forwardedHeaders {
		read := r.App.Reads(peer) && strings.EqualFold(header, r.App.Header)
		if len(r.Ctx.Request.Header.Peek(header)) > 0 && !read {
			l.proxyWarning.Warn(l.fiber.Log, "%q refused a request from an internal address with the header %s, which the app does not read from it. "+
				"If that is a proxy, all its clients share one count: set ProxyHeader, %s", l.counter.Name, header, r.App.TrustSettings)
		}
	}
}

// mostKeyless is how many requests without a real key are taken for a mistake.
const mostKeyless = 100

// checks is what a limiter remembers in order to find mistakes.
type checks struct {
	requests    atomic.Int32 // that checkKey has seen
	sawKey      atomic.Bool
	keysChecked atomic.Bool
	maker       *maker // if it was made during a request

	proxyWarning, timeoutWarning report.Once
}

func (c *checks) checksKeys() bool { return !c.keysChecked.Load() }

// checkKey sees a limiter's first requests, until one has a real key or too many have had none.
func (l *Limiter[C]) checkKey(key []byte, hasKey bool) {
	seen := l.requests.Add(1)
	if seen == 2 && l.maker != nil {
		l.maker.reused.Store(true)
	}
	if hasKey && !keys.IsEmptyCustom(key) {
		l.sawKey.Store(true)
	}
	switch {
	case l.sawKey.Load():
		l.keysChecked.Store(seen >= 2) // the maker needs to hear of the second
	case hasKey && seen >= int32(min(l.counter.Plan.First().Max, mostKeyless-1)+1): // others are being refused for it
		if !l.keysChecked.Swap(true) {
			l.fiber.Log.Warn(`%q has only ever been given the key "", so all its requests share one count. `+
				"Check that KeyGenerator reads the request as your handler does: FormValue, for one, does not read JSON", l.counter.Name)
		}
	case seen == mostKeyless:
		l.keysChecked.Store(true)
		l.fiber.Log.Warn("%q found no key in its first %d requests, and let them all pass. "+
			"Mount it after the sign-in middleware, and check the cookie, header or local that Config.Key names", l.counter.Name, mostKeyless)
	}
}

// maker is one line of code that makes limiters while it serves requests.
type maker struct {
	made    atomic.Int32
	reused  atomic.Bool // one of them has had a second request
	warning report.Once
}

var makers sync.Map // *maker by line

// checkMaker looks for limiter.New()(c) in a handler. Limiters that are made
// on demand and kept, such as one for each tenant, are fine.
func (l *Limiter[C]) checkMaker(line string) {
	if inspect.Calling()&inspect.Serving == 0 {
		return
	}
	known, _ := makers.LoadOrStore(line, new(maker))
	l.maker = known.(*maker)
	if l.maker.made.Add(1) >= 5 && !l.maker.reused.Load() {
		l.maker.warning.Warn(l.fiber.Log, "%s makes a new limiter for each request, and a new limiter starts from zero. Call New once, outside the handler", line)
	}
}
