package board

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/limiter/limiter/internal/watch"
	"github.com/limiter/limiter/storage"
)

const (
	longestBlock  = 366 * 24 * time.Hour
	largestGrant  = 1_000_000_000_000
	longestReason = 200
	longestName   = 100
	mostKeys      = 1000
	// shortestSecret is the length from which the typed text is taken out of a reason.
	shortestSecret = 8
)

// order is an operator's wish to change some keys.
type order struct {
	Action action   `json:"action"`
	Keys   []keyRef `json:"keys"`
	// Text is the look-up that found the Keys, if one did.
	Text    string `json:"text"`
	Reason  string `json:"reason"`
	Seconds int64  `json:"seconds"` // of a block
	Limit   uint32 `json:"limit"`   // the ID of a grant's
	Amount  int64  `json:"amount"`

	by string
}

type action string

const (
	block   action = "block"
	unblock action = "unblock"
	reset   action = "reset"
	grant   action = "grant"
)

func (o *order) check() error {
	switch {
	case !slices.Contains([]action{block, unblock, reset, grant}, o.Action):
		return errors.New("the action must be block, unblock, reset or grant")
	case o.Action == block && (o.Seconds < 1 || o.Seconds > int64(longestBlock.Seconds())):
		return errors.New("a block lasts from a second to a year")
	case o.Action == grant && (o.Amount < 1 || o.Amount > largestGrant):
		return errors.New("grant from 1 to " + grouped(largestGrant))
	case len(o.Keys) == 0 || len(o.Keys) > mostKeys:
		return errors.New("choose from 1 to " + grouped(mostKeys) + " keys")
	}
	return nil
}

// sign readies the texts that are stored. What was looked up may be an API key, so it is not among them.
func (o *order) sign(operator string, q *query) {
	o.by = cut(operator, longestName)
	if len(q.text) >= shortestSecret {
		o.Reason = strings.ReplaceAll(o.Reason, q.text, "[the customer]")
	}
	o.Reason = cut(strings.TrimSpace(o.Reason), longestReason)
}

func (o *order) length() time.Duration { return time.Duration(o.Seconds) * time.Second }

// change is one key of one limiter that an order reaches.
type change struct {
	entry
	keyRef
}

var (
	errChanged   = errors.New("the app's limiters have changed; look the customer up again")
	errElsewhere = errors.New("this limiter counts in the memory of each instance, and another instance answered, or the app has restarted")
)

// changesFor fails unless this process can reach each key.
func (b *Board) changesFor(o *order) (changes []change, err error) {
	entries, _ := b.entries()
	for n, ref := range o.Keys {
		i := slices.IndexFunc(entries, func(e entry) bool { return e.id == ref.ID })
		_, isHash := targetOf(ref.Key)
		switch {
		case i < 0 || entries[i].obstacle() != "" || !isHash:
			return nil, errChanged
		case ref.Home != b.homeOf(entries[i].Store):
			return nil, errElsewhere
		case slices.Index(o.Keys, ref) < n: // a repeat
		case ref.Stray:
			changes = append(changes, change{entries[i].asFinder(), ref})
		default:
			changes = append(changes, change{entries[i], ref})
		}
	}
	return changes, nil
}

// outcome is what came of a change.
type outcome string

const (
	done    outcome = "done"
	notDone outcome = "not done"
	// inDoubt changes went unconfirmed, and may yet take effect.
	inDoubt outcome = "in doubt"
)

type result struct {
	Limiter string  `json:"limiter"`
	Outcome outcome `json:"outcome"`
	// Detail is the reason, or for a change that was made a warning.
	Detail string `json:"detail,omitempty"`
}

// receipt is what came of an order.
type receipt struct {
	Results []result `json:"results"`
	// Unlisted says that other instances do not list its blocks yet.
	Unlisted bool `json:"unlisted"`
}

// carryOut makes each change, and logs it by its hash: the text may be a secret.
func (b *Board) carryOut(o *order, changes []change, q *query, log *slog.Logger) receipt {
	results := atOnce(changes, func(c change) result {
		res := result{Limiter: c.Name}
		res.Outcome, res.Detail = c.carryOut(o, q)
		log.LogAttrs(context.Background(), slog.LevelWarn, "rate limit changed from the dashboard", o.attrs(&c, res.Outcome)...)
		return res
	})
	return receipt{results, o.Action == block && b.blocks.Save() != nil}
}

func (o *order) attrs(c *change, result outcome) []slog.Attr {
	attrs := []slog.Attr{slog.String("action", string(o.Action)), slog.String("limiter", c.Name), slog.String("key", c.Key)}
	switch o.Action {
	case block:
		attrs = append(attrs, slog.Duration("for", o.length()))
	case grant:
		attrs = append(attrs, slog.Int64("amount", o.Amount))
	}
	if o.Reason != "" {
		attrs = append(attrs, slog.String("reason", o.Reason))
	}
	return append(attrs, slog.String("outcome", string(result)))
}

// read prefers the key itself to its hash, because only that reaches this instance's
// view of the record, by which it judges in an outage.
func (c *change) read(q *query) (watch.Target, watch.Standing, error) {
	type reading struct {
		target   watch.Target
		standing watch.Standing
		err      error
	}
	read := func(t watch.Target) reading {
		standing, err := c.limiter.Standing(t)
		return reading{t, standing, err}
	}
	for _, r := range atOnce(slices.Concat(c.targets(q)...), read) {
		if r.standing.Hash.String() == c.Key {
			return r.target, r.standing, r.err
		}
	}
	byHash, _ := targetOf(c.Key)
	byHash.Stray = c.Stray
	r := read(byHash)
	return r.target, r.standing, r.err
}

// carryOut reads the record first. If that fails it sends nothing, and so can say that
// nothing has changed. Only a block goes ahead, because the store will be sent it again.
func (c *change) carryOut(o *order, q *query) (outcome, string) {
	target, before, err := c.read(q)
	if err != nil && (o.Action != block || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, storage.ErrForeignValue)) {
		return notDone, unreadWords(err)
	}
	switch o.Action {
	case block:
		return c.block(o, q, target, &before)
	case grant:
		i := slices.IndexFunc(before.Uses, func(use watch.Use) bool { return use.Counted.ID == o.Limit && grantable(&use) })
		if i < 0 {
			return notDone, "The key is no longer under that limit."
		}
		return confirmed(c.limiter.Grant(target, before.Uses[i].Counted, o.Amount))
	case reset:
		return confirmed(c.limiter.Reset(target))
	}
	if before.BlockedFor == 0 && before.LockedFor == 0 {
		return notDone, "The key was not blocked."
	}
	return confirmed(c.limiter.Unblock(target))
}

func confirmed(err error) (outcome, string) {
	if err != nil {
		return inDoubt, "It may have taken effect: look again before you repeat it. " + unreadWords(err)
	}
	return done, ""
}

func (c *change) block(o *order, q *query, target watch.Target, before *watch.Standing) (outcome, string) {
	if why := c.cannotBlock(o, q, before); why != "" {
		return notDone, why
	}
	if err := c.limiter.Block(target, watch.Block{Length: o.length(), By: o.by, Reason: o.Reason}); err != nil {
		return inDoubt, "It takes effect everywhere once the store is back, if this instance is still running. " + unreadWords(err)
	}
	if before.Empty {
		return done, "Nothing is counted for this key, so check that it is spelt exactly as the app has it."
	}
	return done, ""
}

// cannotBlock says why a block would have no effect, or is "".
func (c *change) cannotBlock(o *order, q *query, before *watch.Standing) string {
	switch {
	case c.Stray:
		return "A hash does not name its limiter. Look up the customer to block them."
	case c.DryRun:
		return "It is a dry run, which refuses nothing."
	case c.exempts(q.address()):
		return "This address is exempt, so a block would never refuse it."
	case q.isRange() && before.Empty:
		return "A block is for one key, and cannot cover a range of addresses."
	case before.BlockedFor > o.length():
		return "The key already has a longer block. To shorten it, lift it and block again."
	}
	return ""
}
