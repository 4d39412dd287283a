package main

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/valyala/fasthttp"
)

// load is the traffic that every contender in a row gets.
type load struct {
	callers, keys int
	refused       bool
	ipv6          bool
	fresh         bool          // every request has a key of its own
	forwarded     bool          // the key is in X-Forwarded-For, and the peer is a proxy
	baselines     []contender   // in place of the usual ones, for apps that have more in them
	headers       string        // further lines of the request
	round         time.Duration // default: 40 ms
}

// caller sends requests from the address that a key's number gives.
type caller struct {
	ctx    fasthttp.RequestCtx
	addr   net.TCPAddr
	ip     [net.IPv6len]byte // here, so that two callers do not write to one cache line
	at     int               // where the number goes in the address
	digits [2][]byte         // or in the forwarded one
}

func (l load) newCaller() *caller {
	c := new(caller)
	c.addr.IP = append(c.ip[:0], 10, 0, 0, 0)
	if l.ipv6 {
		c.addr.IP, c.at = append(c.ip[:0], net.ParseIP("2001:db8::1")...), 4
	}
	c.ctx.Init2(nil, nil, false) // keeps its buffers, as in a server
	c.ctx.SetRemoteAddr(&c.addr)
	headers := cmp.Or(l.headers, cookies)
	if l.forwarded {
		headers += "X-Forwarded-For: 203.100.100.100\r\nX-Forwarded-Proto: https\r\n"
	}
	check(c.ctx.Request.Read(reader("GET /api/1234 HTTP/1.1\r\n" + browser + headers + "\r\n")))
	if h := &c.ctx.Request.Header; l.forwarded {
		// Both copies of the header: peers read the parsed one, and we the raw one.
		raw := h.RawHeaders()
		c.digits = [2][]byte{h.Peek("X-Forwarded-For"), raw[bytes.Index(raw, []byte("203.100")):]}
	}
	return c
}

const (
	browser = "Host: api.example.test\r\nUser-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36\r\n" +
		"Accept: application/json, text/plain, */*\r\nAccept-Encoding: gzip, deflate, br, zstd\r\nAccept-Language: en-GB,en;q=0.9\r\n" +
		"Origin: https://app.example.test\r\nReferer: https://app.example.test/\r\nSec-Fetch-Dest: empty\r\nSec-Fetch-Mode: cors\r\nSec-Fetch-Site: same-site\r\n"
	cookies = "Cookie: theme=dark; _ga=GA1.1.1234567890.1798888888; " +
		"better-auth.session_token=Qm3kX9vLp2RtY7wZc4NdF8hJs6BgA1eU.k5Zr%2BT0yq8mWc3Vn7Lx1Hd9Pj4Sf6Gb2Ea0Ou5Ii8o%3D\r\n"
)

func (c *caller) send(handler fasthttp.RequestHandler, key uint32) int {
	if c.digits[0] == nil {
		binary.BigEndian.PutUint32(c.addr.IP[c.at:], 10<<24+key)
	} else {
		for _, address := range c.digits { // up to 1,000 keys
			address[6], address[10], address[14] = '0'+byte(key/100), '0'+byte(key/10%10), '0'+byte(key%10)
		}
	}
	c.ctx.Response.Reset()
	c.ctx.ResetUserValues()
	handler(&c.ctx)
	return c.ctx.Response.StatusCode()
}

var freshKeys atomic.Uint32

func (l load) nextKey() uint32 {
	if l.fresh {
		return freshKeys.Add(1)
	}
	return rand.Uint32N(uint32(l.keys))
}

// fill sends one request for each key.
func (l load) fill(c contender) {
	var wg sync.WaitGroup
	for i := range l.callers {
		wg.Go(func() {
			caller := l.newCaller()
			for key := i; key < l.keys; key += l.callers {
				caller.send(c.handler, uint32(key))
				if l.refused { // a deployment has two apps
					caller.send(c.handler, uint32(key))
				}
			}
		})
	}
	wg.Wait()
}

// sample returns the wall time and allocations for each request of one round.
func (l load) sample(c contender, callers []*caller, want int) (ns, allocs float64) {
	var stop atomic.Bool
	var sent atomic.Int64
	var wg sync.WaitGroup
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	length := cmp.Or(l.round, 40*time.Millisecond)
	for _, caller := range callers {
		wg.Go(func() {
			n, every := 0, 64
			for ; !stop.Load(); n++ {
				if got := caller.send(c.handler, l.nextKey()); got != want {
					host.Fatalf("%s answered %d, not %d: %s", c.name, got, want, caller.ctx.Response.Body())
				}
				// A timer would wait for a core. Callers that may block look every time, until they have proved quick.
				if n%every == 0 {
					elapsed := time.Since(start)
					if elapsed > length {
						stop.Store(true)
					}
					every = 64
					if l.round != 0 && n < 1000 {
						every = 1
					}
				}
			}
			sent.Add(int64(n))
		})
	}
	wg.Wait()
	elapsed := time.Since(start)
	runtime.ReadMemStats(&after)
	return float64(elapsed) / float64(sent.Load()), float64(after.Mallocs-before.Mallocs) / float64(sent.Load())
}

// figure is one contender's result. Less is better.
type figure struct {
	Name   string
	Value  float64
	Unit   string
	Allocs float64
}

// compare returns the time that each contender adds over a middleware that only
// calls Next: the median, over interleaved rounds, of that round's difference.
func (l load) compare(contenders ...contender) []figure {
	l.callers, l.keys = max(l.callers, 1), max(l.keys, 1)
	contenders = only(contenders)
	baselines := l.baselines
	if baselines == nil {
		baselines = []contender{onV2("", fiber.Config{}, next), onV3("", next3), called("", func(string) bool { return true })}
	}
	baselines = slices.DeleteFunc(baselines, func(b contender) bool {
		return *cpuProfile != "" || !slices.ContainsFunc(contenders, func(c contender) bool { return c.base == b.base })
	})
	all, n := slices.Concat(baselines, contenders), len(baselines)
	callers := make([]*caller, l.callers)
	for i := range callers {
		callers[i] = l.newCaller()
	}
	for _, c := range contenders {
		l.fill(c)
	}
	times, allocs := make([][]float64, len(all)), make([][]float64, len(all))
	defer profile()()
	for round := range *rounds {
		for _, i := range rand.Perm(len(all)) {
			want, load := fiber.StatusOK, l
			if i < n {
				load.round = 0
			} else if l.refused {
				want = fiber.StatusTooManyRequests
			}
			ns, made := load.sample(all[i], callers, want)
			times[i], allocs[i] = append(times[i], ns), append(allocs[i], made)
		}
		for i, c := range contenders {
			if b := slices.IndexFunc(baselines, func(b contender) bool { return b.base == c.base }); b >= 0 {
				times[n+i][round] -= times[b][round]
			}
		}
	}
	var figures []figure
	for i, c := range contenders {
		figures = append(figures, figure{c.name, median(times[n+i]), "ns", median(allocs[n+i])})
	}
	return figures
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func liveHeap() float64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func heapPerKey(keys int, contenders ...contender) (figures []figure) {
	for _, c := range contenders {
		before := liveHeap()
		load{callers: 1, keys: keys}.fill(c)
		figures = append(figures, figure{Name: c.name, Value: (liveHeap() - before) / float64(keys), Unit: "B"})
	}
	runtime.KeepAlive(contenders)
	return figures
}

// slowestWhileGrowing is the median, over fresh limiters, of the slowest request.
func slowestWhileGrowing(fresh func() contender) figure {
	f := figure{Unit: "ns"}
	var worst []float64
	for range 3 {
		c, caller, slowest := fresh(), load{}.newCaller(), time.Duration(0)
		for key := range uint32(1e6) {
			start := time.Now()
			caller.send(c.handler, key)
			slowest = max(slowest, time.Since(start))
		}
		f.Name, worst = c.name, append(worst, float64(slowest))
	}
	f.Value = median(worst)
	return f
}

func (f figure) String() string {
	switch {
	case f.Unit != "ns":
		return fmt.Sprintf("%.0f %s", f.Value, f.Unit)
	case f.Value >= 1e6:
		return fmt.Sprintf("%.1f ms", f.Value/1e6)
	case f.Value >= 1e5:
		return fmt.Sprintf("%.0f µs", f.Value/1e3)
	case f.Value >= 1e3:
		return fmt.Sprintf("%.1f µs", f.Value/1e3)
	}
	return fmt.Sprintf("%.0f ns", f.Value)
}
