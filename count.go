package limiter

import (
	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/log"

	"github.com/limiter/limiter/internal/count"
	"github.com/limiter/limiter/internal/report"
)

// decision is a limiter's count of one request.
type decision struct {
	limiter *Limiter
	count.Decision
}

var fiberLog = &report.Log{Warnf: log.Warnf, Infof: log.Infof}

func (l *Limiter) open(name, identity string) {
	l.counter = count.Open(count.Options{
		Name: name, Identity: identity, Secret: l.secret, KeyPrefix: l.cfg.KeyPrefix, Sliding: l.sliding, Refunds: l.refunds, DryRun: l.cfg.DryRun,
		Storage: l.cfg.Storage, Custom: l.cfg.Counter, Prefork: fiber.IsChild(), Twin: l.origin.twin,
		MaxKeys: l.cfg.MaxKeys, Policy: l.cfg.OnStorageError, Timeout: l.cfg.StorageTimeout,
		Log: fiberLog, Observer: report.NewObserver(l.cfg.Observer, fiberLog),
	})
}
