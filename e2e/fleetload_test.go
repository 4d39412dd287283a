package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/jackc/pgx/v5"
	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/dashboard"
	"github.com/limiter/limiter/internal/testserver"
)

// BenchmarkFleet gives the manual's figures for 100 instances. They run in this
// process, each with a client of its own. Run it with -benchtime 10x.
func BenchmarkFleet(b *testing.B) {
	b.Run("Redis", func(b *testing.B) {
		redis := testserver.StartRedis(b)
		stat := func(name string) float64 {
			n, _ := strconv.ParseFloat(regexp.MustCompile(name + `:([\d.]+)`).FindStringSubmatch(redis.Do("INFO"))[1], 64)
			return n
		}
		measureFleet(b, func() fiber.Storage { return testserver.Storage(b, redis.Addr) }, func() map[string]float64 {
			return map[string]float64{
				"commands/s": stat("total_commands_processed"), "%core": 100 * (stat("used_cpu_sys") + stat("used_cpu_user")),
				"KB/s": (stat("total_net_input_bytes") + stat("total_net_output_bytes")) / 1000,
			}
		})
	})
	b.Run("Postgres", func(b *testing.B) {
		server, url := testserver.StartPostgres(b)
		run := func(query string, into ...any) {
			conn, err := pgx.Connect(b.Context(), url)
			testserver.Must(b, err)
			defer conn.Close(context.Background())
			if err := conn.QueryRow(b.Context(), query).Scan(into...); into != nil {
				testserver.Must(b, err)
			}
		}
		run("ALTER SYSTEM SET max_connections = 500")
		server.Kill()
		server.Restart()
		measureFleet(b, func() fiber.Storage {
			store, err := openPostgres(url, "fiber_storage")
			testserver.Must(b, err)
			b.Cleanup(func() { _ = store.Close() })
			return store
		}, func() map[string]float64 {
			var commits float64
			run("SELECT sum(xact_commit)::float8 FROM pg_stat_database", &commits)
			return map[string]float64{"commits/s": commits}
		})
	})
}

// measureFleet reports the slowest answers of a page, and how fast the store's totals grow meanwhile.
func measureFleet(b *testing.B, connect func() fiber.Storage, totals func() map[string]float64) {
	var instances []fasthttp.RequestHandler
	for i := range 100 {
		instances = append(instances, busyInstance(b, i, connect()))
	}
	ask := func(what string) (took time.Duration, answer struct{ Instances, Blocks []any }) {
		start := time.Now()
		body := call(instances[0], 0, "/limits?"+what)
		took = time.Since(start)
		testserver.Must(b, json.Unmarshal(body, &answer))
		return took, answer
	}
	testserver.Eventually(b, time.Minute, "every block to be listed", func() bool {
		time.Sleep(time.Second)
		_, list := ask("blocks")
		return len(list.Blocks) == 500
	})
	time.Sleep(3 * time.Second)

	var figures, blocks time.Duration
	start, before := time.Now(), totals()
	for b.Loop() {
		time.Sleep(1500 * time.Millisecond)
		took, data := ask("data")
		if len(data.Instances) != len(instances) {
			b.Fatalf("the page has %d instances, want %d", len(data.Instances), len(instances))
		}
		figures = max(figures, took)
		took, _ = ask("blocks")
		blocks = max(blocks, took)
	}
	for unit, total := range totals() {
		b.ReportMetric((total-before[unit])/time.Since(start).Seconds(), unit)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(figures.Milliseconds()), "ms/figures")
	b.ReportMetric(float64(blocks.Milliseconds()), "ms/blocks")
	runtime.KeepAlive(instances)
}

// busyInstance has ten limiters, has refused more clients than a report holds, and has blocked five.
func busyInstance(b *testing.B, number int, store fiber.Storage) fasthttp.RequestHandler {
	board, err := dashboard.New(func(*fiber.Ctx) bool { return true }, dashboard.Config{Storage: store, Logger: slog.New(slog.DiscardHandler)})
	testserver.Must(b, err)
	app := fiber.New()
	app.Get("/limits", board.Handler())
	var last *limiter.Limiter
	for i := range 10 {
		cfg := limiter.Config{Name: fmt.Sprint("api", i), Max: 1, Window: "1h", Observer: board}
		if i == 9 { // the traffic of the others stays off the store
			cfg.Storage, cfg.StorageTimeout = store, patient
		}
		last, err = limiter.NewLimiter(cfg)
		testserver.Must(b, err)
		app.Get(fmt.Sprint("/api", i, "/*"), last.Handler(), ok)
	}
	handler := app.Handler()
	for client := range 200 {
		for range 2 + client%3 {
			call(handler, number*200+client, fmt.Sprint("/api", client%9, "/contacts/", number*client))
		}
	}
	for i := range 5 {
		testserver.Must(b, last.Block(b.Context(), limiter.UserKey(number*5+i), time.Hour))
	}
	return handler
}

func call(handler fasthttp.RequestHandler, client int, path string) (body []byte) {
	var ctx fasthttp.RequestCtx
	ctx.Init(new(fasthttp.Request), &net.TCPAddr{IP: net.IPv4(10, 0, byte(client>>8), byte(client))}, nil)
	ctx.Request.SetRequestURI(path)
	handler(&ctx)
	return ctx.Response.Body()
}
