package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gofiber/fiber/v2"
	fiber2limiter "github.com/gofiber/fiber/v2/middleware/limiter"

	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/storage/backend"
)

var servers = []string{"No limiter", "limiter, in process", "Fiber v2's, in process", "limiter, on Redis", "Fiber v2's, on Redis"}

// wrkScript cycles through 10,000 forwarded addresses.
const wrkScript = `
local requests, i = {}, 0
function init()
  for n = 1, 10000 do
    requests[n] = wrk.format("GET", "/", {["X-Forwarded-For"] = "11.0." .. math.floor(n / 256) .. "." .. n % 256})
  end
end
function request() i = i % 10000 + 1; return requests[i] end
function done(summary, latency)
  local e = summary.errors
  io.write(string.format("result %f %f %d\n", summary.requests / summary.duration * 1e6, latency:percentile(99), e.status + e.timeout + e.connect))
end`

func serve(name, addr, redisAddr string) {
	var store fiber.Storage
	if strings.HasSuffix(name, "Redis") {
		store = must(backend.Open("redis://" + redisAddr))
	}
	app := fiber.New(fiber.Config{
		DisableStartupMessage: true, ProxyHeader: "X-Forwarded-For", EnableTrustedProxyCheck: true, TrustedProxies: []string{"127.0.0.1"},
	})
	switch {
	case strings.HasPrefix(name, "limiter"):
		app.Use(ours(config{Storage: store}))
	case strings.HasPrefix(name, "Fiber"):
		app.Use(fiberV2(fiber2limiter.Config{Storage: store}))
	}
	app.Get("/", func(c *fiber.Ctx) error { return c.SendString("ok") })
	check(app.Listen(addr))
}

func wrkTable() string {
	script := filepath.Join(host.TempDir(), "script.lua")
	check(os.WriteFile(script, []byte(wrkScript), 0o644))
	redisAddr := testserver.StartRedis(host).Addr
	addrs, rates, p99s := map[string]string{}, map[string][]float64{}, map[string][]float64{}
	for _, name := range servers {
		addrs[name] = testserver.FreeAddr(host)
		testserver.Start(host, exec.Command(os.Args[0], "-serve", name, addrs[name], redisAddr), addrs[name])
	}
	for range 5 {
		for _, name := range servers {
			out := must(exec.Command(testserver.Program(host, "wrk"), "-t1", "-c64", "-d2s", "-s", script, "http://"+addrs[name]).Output())
			_, line, _ := strings.Cut(string(out), "result ")
			var rate, p99 float64
			var failed int
			if must(fmt.Sscan(line, &rate, &p99, &failed)); failed > 0 {
				host.Fatalf("%s: %s", name, out)
			}
			rates[name], p99s[name] = append(rates[name], rate), append(p99s[name], p99*1000)
		}
	}
	table := "\n| Server under wrk | Requests a second | p99 |\n|---|--:|--:|\n"
	for _, name := range servers {
		table += fmt.Sprintf("| %s | %.0f | %v |\n", name, median(rates[name]), figure{Value: median(p99s[name]), Unit: "ns"})
	}
	return table
}
