package otel_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
	limiterotel "github.com/limiter/limiter/otel"
)

func visit(t *testing.T, app *fiber.App, paths ...string) {
	for _, path := range paths {
		req := httptest.NewRequest("GET", path, nil)
		req.Header.Set("Cookie", "session_id=hunter2")
		_, err := app.Test(req, -1)
		testserver.Must(t, err)
	}
}

// outages has a value for each outage that begins.
type outages chan struct{}

func (outages) OnDecision(limiter.Decision) {}

func (o outages) OnStorage(e limiter.StorageEvent) {
	if e.Kind == limiter.StorageDown {
		o <- struct{}{}
	}
}

func TestPrometheusScrape(t *testing.T) {
	registry := prometheus.NewRegistry()
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo())
	testserver.Must(t, err)
	observer, err := limiterotel.New(metric.NewMeterProvider(metric.WithReader(reader)))
	testserver.Must(t, err)
	redis := testserver.StartRedis(t)
	app, outage := fiber.New(), make(outages, 1)
	app.Use(limiter.New(limiter.Config{Name: "api", Max: 4, Storage: testserver.Storage(t, redis.Addr), Observer: limiter.Observers(observer, outage)}))
	visit(t, app, "/1", "/2")
	redis.Kill()
	visit(t, app, "/3")
	<-outage
	visit(t, app, "/4", "/5", "/6", "/7")

	endpoint := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	defer endpoint.Close()
	resp, err := http.Get(endpoint.URL)
	testserver.Must(t, err)
	defer resp.Body.Close()
	scrape, err := io.ReadAll(resp.Body)
	testserver.Must(t, err)
	const store = `{limiter_backend="redis",limiter_name="api"} `
	for _, want := range []string{
		`limiter_decisions_total{limiter_name="api",limiter_outcome="admitted"} 4`,
		`limiter_decisions_total{limiter_name="api",limiter_outcome="refused"} 3`,
		"limiter_storage_duration_seconds_count" + store + "2",
		`limiter_storage_duration_seconds_count{error_type="connection",limiter_backend="redis",limiter_name="api"} 1`,
		"limiter_storage_errors_total" + store + "1",
		"limiter_storage_down" + store + "1",
	} {
		if !strings.Contains(string(scrape), want+"\n") {
			t.Errorf("no %s in\n%s", want, scrape)
		}
	}
}

func TestSpanEvent(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	tracer := trace.NewTracerProvider(trace.WithSpanProcessor(spans)).Tracer("test")
	observer, err := limiterotel.New(nil)
	testserver.Must(t, err)
	app := fiber.New(fiber.Config{UnescapePath: true})
	app.Use(func(c *fiber.Ctx) error {
		ctx, span := tracer.Start(c.UserContext(), "request")
		defer span.End()
		c.SetUserContext(ctx)
		return c.Next()
	}, limiter.New(limiter.Config{Name: "api", Max: 1, Key: limiter.BySession(), Observer: observer}))
	visit(t, app, "/admitted", "/first%ff", "/overwrites")

	ended := spans.Ended()
	if len(ended[0].Events()) != 0 || len(ended[1].Events()) != 1 {
		t.Fatalf("events: %v and %v; want none on the first span and one on the second", ended[0].Events(), ended[1].Events())
	}
	event, got := ended[1].Events()[0], map[string]string{}
	for _, attr := range event.Attributes {
		got[string(attr.Key)] = attr.Value.AsString()
	}
	if event.Name != "limiter.refused" || got["url.path"] != "/first\uFFFD" || got["client.address"] != "0.0.0.0" ||
		len(got["limiter.key_hash"]) != 16 || strings.Contains(fmt.Sprint(got), "hunter2") {
		t.Errorf("got the event %s with %v, want the refusal's attributes, a hash of 16 digits and no key", event.Name, got)
	}
}
