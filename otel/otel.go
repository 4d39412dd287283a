// Package otel reports a limiter's work to OpenTelemetry.
package otel

import (
	"context"
	"errors"
	"strings"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/limiter/limiter/core"
)

const (
	nameKey    = attribute.Key("limiter.name")
	outcomeKey = attribute.Key("limiter.outcome")
	backendKey = attribute.Key("limiter.backend")
	errorKey   = attribute.Key("error.type")
	maxPath    = 256
)

// New returns an Observer that records metrics with provider, or with the
// global one if that is nil:
//
//	limiter.decisions         counter, by limiter.name and limiter.outcome
//	limiter.storage.duration  histogram of seconds, by limiter.name, limiter.backend and, for a failure, error.type
//	limiter.storage.errors    counter, by limiter.name and limiter.backend
//	limiter.storage.down      1 during an outage and 0 after it, by the same
//
// No label comes from a request. A refusal also adds the event "limiter.refused"
// to the span in the request's context.
func New(provider metric.MeterProvider) (core.Observer, error) {
	if provider == nil {
		provider = otel.GetMeterProvider()
	}
	meter := provider.Meter("github.com/limiter/limiter/otel")
	var o observer
	var errs [4]error
	o.decisions, errs[0] = meter.Int64Counter("limiter.decisions", metric.WithUnit("{request}"),
		metric.WithDescription("Requests that a limiter decided on."))
	o.duration, errs[1] = meter.Float64Histogram("limiter.storage.duration", metric.WithUnit("s"),
		metric.WithDescription("Time that a decision waited for the store."),
		metric.WithExplicitBucketBoundaries(.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1))
	o.errors, errs[2] = meter.Int64Counter("limiter.storage.errors", metric.WithUnit("{call}"),
		metric.WithDescription("Calls to the store that failed."))
	o.down, errs[3] = meter.Int64Gauge("limiter.storage.down",
		metric.WithDescription("Whether requests have stopped waiting for the store."))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return &o, nil
}

type observer struct {
	decisions, errors metric.Int64Counter
	duration          metric.Float64Histogram
	down              metric.Int64Gauge
	labels            sync.Map // *labels by source
}

type source struct{ name, backend string }

// labels are made once for each limiter, so that only a failed call allocates.
type labels struct {
	byOutcome [core.Unavailable + 1][]metric.AddOption
	store     metric.MeasurementOption
	timing    []metric.RecordOption
}

func (o *observer) labelsFor(name, backend string) *labels {
	if known, ok := o.labels.Load(source{name, backend}); ok {
		return known.(*labels)
	}
	l := &labels{store: metric.WithAttributes(nameKey.String(name), backendKey.String(backend))}
	l.timing = []metric.RecordOption{l.store}
	for i := range l.byOutcome {
		l.byOutcome[i] = []metric.AddOption{metric.WithAttributes(nameKey.String(name), outcomeKey.String(core.Outcome(i).String()))}
	}
	o.labels.Store(source{name, backend}, l)
	return l
}

func (o *observer) OnDecision(d core.Decision) {
	l := o.labelsFor(d.Limiter, d.Backend)
	o.decisions.Add(d.Context, 1, l.byOutcome[d.Outcome]...)
	if d.StorageTime > 0 {
		timing := l.timing
		if d.StorageErr != nil {
			timing = []metric.RecordOption{l.store, metric.WithAttributes(errorKey.String(errorType(d.StorageErr)))}
		}
		o.duration.Record(d.Context, d.StorageTime.Seconds(), timing...)
	}
	if d.Outcome != core.Refused && d.Outcome != core.WouldRefuse {
		return
	}
	span := trace.SpanFromContext(d.Context)
	if !span.IsRecording() {
		return
	}
	d.Path = d.Path[:min(len(d.Path), maxPath)]
	d = d.Clone()
	address, _ := d.Client.MarshalText() // empty where there is none
	span.AddEvent("limiter.refused", trace.WithAttributes(
		nameKey.String(d.Limiter), outcomeKey.String(d.Outcome.String()),
		attribute.String("limiter.key_hash", d.Key.String()),
		attribute.String("client.address", string(address)),
		attribute.String("http.request.method", d.Method),
		// One invalid byte from a client would fail the export of a whole batch.
		attribute.String("url.path", strings.ToValidUTF8(d.Path, "\uFFFD")),
	))
}

func (o *observer) OnStorage(e core.StorageEvent) {
	ctx, store := context.Background(), o.labelsFor(e.Limiter, e.Backend).store
	switch e.Kind {
	case core.StorageFailed:
		o.errors.Add(ctx, 1, store)
	case core.StorageDown:
		o.down.Record(ctx, 1, store)
	case core.StorageRecovered:
		o.down.Record(ctx, 0, store)
	}
}
