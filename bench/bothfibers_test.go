package main

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gofiber/fiber/v2"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	limiter3 "github.com/limiter/limiter/fiberv3"
	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/otel"
)

// This test is here because no other module links both Fibers.
func TestBothFibersShareCountersAndAnObserver(t *testing.T) {
	addr, reader := testserver.StartRedis(t).Addr, metric.NewManualReader()
	observer, err := otel.New(metric.NewMeterProvider(metric.WithReader(reader)))
	testserver.Must(t, err)
	apps := []contender{
		onV2("v2", fiber.Config{}, ours(config{Name: "api", Max: 500, Storage: testserver.Storage(t, addr), Observer: observer})),
		onV3("v3", ours3(limiter3.Config{Name: "api", Max: 500, Storage: testserver.Storage(t, addr), Observer: observer})),
	}
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for i := range 40 {
		wg.Go(func() {
			caller := load{}.newCaller()
			for range 20 {
				if caller.send(apps[i%2].handler, 0) == fiber.StatusOK {
					admitted.Add(1)
				}
			}
		})
	}
	wg.Wait()

	var data metricdata.ResourceMetrics
	testserver.Must(t, reader.Collect(context.Background(), &data))
	var decisions int64
	for _, m := range data.ScopeMetrics[0].Metrics {
		if sum, ok := m.Data.(metricdata.Sum[int64]); ok && m.Name == "limiter.decisions" {
			for _, point := range sum.DataPoints {
				decisions += point.Value
			}
		}
	}
	if admitted.Load() != 500 || decisions != 800 {
		t.Errorf("%d admitted and %d decisions observed, want 500 and 800", admitted.Load(), decisions)
	}
}
