package board

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/limiter/limiter/internal/board/fleet"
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
	Action action         `json:"action"`
	Keys   []fleet.KeyRef `json:"keys"`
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

// recordsOf fails unless this process can reach each of an order's keys.
func (b *Board) recordsOf(o *order, q *query) (records []record, err error) {
	entries := b.entries()
	for n, ref := range o.Keys {
		r, err := reach(ref, entries)
		if err != nil {
			return nil, err
		}
		// The key itself is better than its hash, because only that reaches this
		// instance's view of the record, by which it judges in an outage.
		known := slices.Concat(r.records(q)...)
		if i := slices.IndexFunc(known, func(k record) bool { return k.Hash.String() == ref.Key }); i >= 0 {
			r.Key, r.Plan = known[i].Key, known[i].Plan
		}
		if !slices.Contains(o.Keys[:n], ref) {
			records = append(records, r)
		}
	}
	return records, nil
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
	// Unshared says that other instances do not list its blocks yet.
	Unshared bool `json:"unshared"`
}

// carryOut makes each change, and logs it by its hash: the text may be a secret.
func (b *Board) carryOut(o *order, records []record, q *query, log *slog.Logger) receipt {
	results := atOnce(records, func(r record) result {
		res := result{Limiter: r.Name}
		res.Outcome, res.Detail = r.change(o, q)
		log.LogAttrs(context.Background(), slog.LevelWarn, "rate limit changed from the dashboard", o.attrs(&r, res.Outcome)...)
		return res
	})
	return receipt{results, o.Action == block && b.blocks.Save() != nil}
}

func (o *order) attrs(r *record, result outcome) []slog.Attr {
	attrs := []slog.Attr{slog.String("action", string(o.Action)), slog.String("limiter", r.Name), slog.String("key", r.Hash.String())}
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

// change reads the record first. If that fails it sends nothing, and so can say that
// nothing has changed. Only a block goes ahead, because the store will be sent it again.
func (r *record) change(o *order, q *query) (outcome, string) {
	before, err := r.limiter.Standing(r.Target)
	if err != nil && (o.Action != block || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, storage.ErrForeignValue)) {
		return notDone, unreadWords(err)
	}
	switch o.Action {
	case block:
		return r.block(o, q, &before)
	case grant:
		i := slices.IndexFunc(before.Uses, func(use watch.Use) bool { return use.Counted.ID == o.Limit && grantable(&use) })
		if i < 0 {
			return notDone, "The key is no longer under that limit."
		}
		return confirmed(r.limiter.Grant(r.Target, before.Uses[i].Counted, o.Amount))
	case reset:
		return confirmed(r.limiter.Reset(r.Target))
	}
	if before.BlockedFor == 0 && before.LockedFor == 0 {
		return notDone, "The key was not blocked."
	}
	return confirmed(r.limiter.Unblock(r.Target))
}

func confirmed(err error) (outcome, string) {
	if err != nil {
		return inDoubt, "It may have taken effect: look again before you repeat it. " + unreadWords(err)
	}
	return done, ""
}

func (r *record) block(o *order, q *query, before *watch.Standing) (outcome, string) {
	switch why := r.neverBlocks(q); {
	case why != "":
		return notDone, why
	case q.isRange() && before.Empty:
		return notDone, "A block is for one key, and cannot cover a range of addresses."
	case before.BlockedFor > o.length():
		return notDone, "The key already has a longer block. To shorten it, lift it and block again."
	}
	if err := r.limiter.Block(r.Target, watch.Block{Length: o.length(), By: o.by, Reason: o.Reason}); err != nil {
		return inDoubt, "It takes effect everywhere once the store is back, if this instance is still running. " + unreadWords(err)
	}
	if before.Empty {
		return done, "Nothing is counted for this key, so check that it is spelt exactly as the app has it."
	}
	return done, ""
}

// neverBlocks says why the page offers no block, or is "".
func (r *record) neverBlocks(q *query) string {
	switch {
	case r.Stray:
		return "A hash does not name its limiter. Look up the customer to block them."
	case r.DryRun:
		return "It is a dry run, which refuses nothing."
	case r.exempts(q.address()):
		return "This address is exempt, so a block would never refuse it."
	}
	return ""
}
