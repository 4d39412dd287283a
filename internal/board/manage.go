package board

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"
)

const longestBlock = 366 * 24 * time.Hour

// order is an operator's wish to block or unblock.
type order struct {
	Action   action   `json:"action"`
	Text     string   `json:"text"`
	Limiters []string `json:"limiters"` // see publicID
	Seconds  int64    `json:"seconds"`
}

type action string

const (
	block   action = "block"
	unblock action = "unblock"
)

func (o *order) check() error {
	switch {
	case o.Action != block && o.Action != unblock:
		return errors.New(`the action must be "block" or "unblock"`)
	case o.Action == block && (o.Seconds < 1 || o.Seconds > int64(longestBlock.Seconds())):
		return errors.New("a block lasts from a second to a year")
	case len(o.Limiters) == 0:
		return errors.New("choose a limiter")
	}
	return nil
}

// change is one key of one limiter that an order reaches.
type change struct {
	entry
	target
}

// changesFor fails unless the order reaches a key of each limiter that it names.
func (b *Board) changesFor(o *order, matches []Match) (changes []change, err error) {
	entries, _ := b.entries()
	for _, id := range slices.Compact(slices.Sorted(slices.Values(o.Limiters))) {
		i := slices.IndexFunc(entries, func(e entry) bool { return e.publicID() == id })
		if i < 0 || entries[i].obstacle() != "" {
			return nil, errors.New("the app's limiters have changed; look the customer up again")
		}
		targets := entries[i].targets(o.Text, matches)
		if len(targets) == 0 {
			return nil, fmt.Errorf("%s has no key for that text", entries[i].Name)
		}
		for _, t := range targets {
			changes = append(changes, change{entries[i], t})
		}
	}
	return changes, nil
}

// carryOut makes each change, and logs it by its hash: the text may be a secret.
func (o *order) carryOut(ctx context.Context, changes []change, log *slog.Logger) (failures error) {
	for _, c := range changes {
		attrs := []slog.Attr{slog.String("action", string(o.Action)), slog.String("limiter", c.Name), slog.String("key", c.hashOf(c.target))}
		var err error
		if o.Action == block {
			length := time.Duration(o.Seconds) * time.Second
			attrs = append(attrs, slog.Duration("for", length))
			err = c.limiter.Block(ctx, c.key, length)
		} else {
			err = c.limiter.Reset(ctx, c.key)
		}
		if err != nil {
			attrs = append(attrs, slog.Any("error", err))
		}
		log.LogAttrs(ctx, slog.LevelWarn, "rate limit changed from the dashboard", attrs...)
		failures = errors.Join(failures, err)
	}
	return failures
}
