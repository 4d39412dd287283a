package engine

import (
	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/serving/keyfunc"
	"github.com/limiter/limiter/internal/serving/request"
	"github.com/limiter/limiter/storage"
)

// ask puts a request to the Config's callbacks. There are no limits if it is not to be counted.
func (l *Limiter[C]) ask(c C, r *request.Request, m *mount, d *counting.Decision) (key []byte, chosen []storage.Limit, cost int) {
	chosen = l.counter.Plan.Defaults
	if l.limitBeforeKey {
		chosen = l.askForLimits(c, r, d)
		if chosen[0].Algorithm == storage.Unlimited { // as in Fiber's own limiter, not even the key is asked for
			return nil, nil, 0
		}
	}
	key, hasKey := l.findKey(c, r, m)
	if !hasKey {
		l.observeNoKey(c, r)
		return nil, nil, 0
	}
	if !l.limitBeforeKey && l.call.chooses() {
		chosen = l.askForLimits(c, r, d)
	}
	if chosen[0].Algorithm == storage.Unlimited {
		return key, chosen, 0
	}
	return key, chosen, l.costOf(c)
}

// findKey returns the request's key, which lasts until r.Buf is next used.
func (l *Limiter[C]) findKey(c C, r *request.Request, m *mount) ([]byte, bool) {
	r.CookiesEncrypted = m.beforeDecryption != nil && m.beforeDecryption.Cover(l.fiber.Path(c))
	key, hasKey := l.keyOf(c, r, r.Buf[:0])
	if cap(key) > cap(r.Buf) {
		r.Buf = key
	}
	if l.checksKeys() {
		l.checkKey(key, hasKey)
	}
	return key, hasKey
}

func (l *Limiter[C]) keyOf(c C, r *request.Request, buf []byte) ([]byte, bool) {
	if l.call.Key.Append == nil {
		return keyfunc.AppendDefault(buf, r), true
	}
	return l.call.Key.Append(c, buf)
}

// askForLimits returns the limits that the callback chooses.
func (l *Limiter[C]) askForLimits(c C, r *request.Request, d *counting.Decision) []storage.Limit {
	asking := len(r.Asking)
	r.Asking = append(r.Asking, &l.style)
	var given []core.Limit
	if l.call.LimitFunc != nil {
		given = []core.Limit{l.call.LimitFunc(c)}
	} else {
		given = l.call.LimitsFunc(c)
	}
	r.Asking = r.Asking[:asking]
	return l.counter.Plan.Choose(given, &d.Limits, l.counter.Name)
}

func (l *Limiter[C]) costOf(c C) int {
	if l.call.Cost != nil {
		if cost := l.call.Cost(c); cost >= 0 {
			return cost
		}
	}
	return 1
}
