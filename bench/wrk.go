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

var servers = []string{"No limiter", "limiter, in process", "Fiber v2's, in process", "limiter, on Redis", "limiter with `Prepay`, on Redis", "Fiber v2's, on Redis"}

// wrkScript cycles through as many forwarded addresses as its argument says.
const wrkScript = `
local requests, i = {}, 0
function init(args)
  for n = 1, tonumber(args[1]) do
    requests[n] = wrk.format("GET", "/", {["X-Forwarded-For"] = "11.0." .. math.floor(n / 256) .. "." .. n % 256})
  end
end
function request() i = i % #requests + 1; return requests[i] end
function done(summary)
  local e = summary.errors
  io.write(string.format("result %f %d\n", summary.requests / summary.duration * 1e6, e.status + e.timeout + e.connect))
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
		app.Use(ours(config{Storage: store, Prepay: strings.Contains(name, "Prepay")}))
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
	addrs := map[string]string{}
	for _, name := range servers {
		addrs[name] = testserver.FreeAddr(host)
		testserver.Start(host, exec.Command(os.Args[0], "-serve", name, addrs[name], redisAddr), addrs[name])
	}
	many, few := map[string][]float64{}, map[string][]float64{}
	for range 9 {
		for _, name := range servers {
			many[name] = append(many[name], wrk(script, addrs[name], 10_000))
			few[name] = append(few[name], wrk(script, addrs[name], 10))
		}
	}
	cell := func(rates map[string][]float64, name string) string {
		return fmt.Sprintf("%.0f (%.0f%%)", median(rates[name]), 100*median(rates[name])/median(rates[servers[0]]))
	}
	table := "\n| Requests a second under wrk | 10,000 keys | Ten keys |\n|---|--:|--:|\n"
	for _, name := range servers {
		table += fmt.Sprintf("| %s | %s | %s |\n", name, cell(many, name), cell(few, name))
	}
	return table
}

// wrk returns the requests a second.
func wrk(script, addr string, keys int) (rate float64) {
	out := must(exec.Command(testserver.Program(host, "wrk"), "-t1", "-c64", "-d1s", "-s", script, "http://"+addr, "--", fmt.Sprint(keys)).Output())
	_, line, _ := strings.Cut(string(out), "result ")
	var failed int
	if must(fmt.Sscan(line, &rate, &failed)); failed > 0 {
		host.Fatalf("%s", out)
	}
	return rate
}
