package core

import (
	"log/slog"
	"sync"
	"time"
)

const (
	logPeriod      = 10 * time.Second
	linesPerPeriod = 20
	maxLoggedPath  = 256
)

// LogRefusals returns an Observer that logs refusals, and those of a dry run,
// to logger, or to slog's default if that is nil.
//
// In ten seconds it writes at most twenty lines, and one for a key. A line's
// "suppressed" is the number of refusals left out since the line before.
func LogRefusals(logger *slog.Logger) Observer {
	return &refusalLog{logger: logger, logged: make(map[KeyHash]bool, linesPerPeriod)}
}

type refusalLog struct {
	logger *slog.Logger

	mu         sync.Mutex
	since      time.Time
	logged     map[KeyHash]bool
	suppressed int
}

func (r *refusalLog) OnDecision(d Decision) {
	if d.Outcome != Refused && d.Outcome != WouldRefuse {
		return
	}
	suppressed, ok := r.admit(d.Key)
	if !ok {
		return
	}
	logger := r.logger
	if logger == nil {
		logger = slog.Default()
	}
	d.Path = d.Path[:min(len(d.Path), maxLoggedPath)]
	d = d.Clone() // a Handler may keep the record
	logger.LogAttrs(d.Context, slog.LevelWarn, "rate limit reached",
		slog.String("limiter", d.Limiter), slog.String("outcome", d.Outcome.String()),
		slog.Int("limit", d.Limit), slog.Duration("window", d.Window), slog.Duration("reset", d.Reset),
		slog.Any("client", d.Client), slog.String("method", d.Method), slog.String("path", d.Path),
		slog.String("key", d.Key.String()), slog.Int("suppressed", suppressed))
}

func (r *refusalLog) admit(key KeyHash) (suppressed int, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.since) >= logPeriod {
		r.since = time.Now()
		clear(r.logged)
	}
	if r.logged[key] || len(r.logged) == linesPerPeriod {
		r.suppressed++
		return 0, false
	}
	r.logged[key] = true
	suppressed, r.suppressed = r.suppressed, 0
	return suppressed, true
}

// OnStorage does nothing: the limiter itself logs an outage.
func (*refusalLog) OnStorage(StorageEvent) {}
