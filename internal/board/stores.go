package board

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/limiter/limiter/internal/watch"
)

const (
	// quietFor is how long a store may be silent before an open page has it asked.
	quietFor    = 4 * time.Second
	pingTimeout = time.Minute // the limiter's StorageTimeout comes first
)

// entry is a limiter and how it is set up at this moment.
type entry struct {
	*tap
	watch.Description
}

func (b *Board) entries() (entries []entry, unlisted int) {
	taps, unlisted := b.listed()
	for _, t := range taps {
		entries = append(entries, entry{t, t.describe()})
	}
	return entries, unlisted
}

// store is a place where limiters count, and those limiters.
type store struct {
	watch.Store
	id    uint64 // that of its first limiter
	name  string
	users []entry
}

func storesOf(entries []entry) (stores []*store) {
	sameKind := map[string]int{}
	for _, e := range entries {
		if e.Store.ID == nil {
			continue
		}
		i := slices.IndexFunc(stores, func(s *store) bool { return s.ID == e.Store.ID })
		if i < 0 {
			i = len(stores)
			stores = append(stores, &store{Store: e.Store, id: e.id, name: storeWords(e.Store.Backend)})
			sameKind[e.Store.Backend]++
			if n := sameKind[e.Store.Backend]; n > 1 {
				stores[i].name += fmt.Sprint(" ", n)
			}
		}
		stores[i].users = append(stores[i].users, e)
	}
	return stores
}

// storeOf returns the id of t's store, or 0.
func (b *Board) storeOf(t *tap) uint64 {
	entries, _ := b.entries()
	for _, s := range storesOf(entries) {
		if slices.ContainsFunc(s.users, func(e entry) bool { return e.tap == t }) {
			return s.id
		}
	}
	return 0
}

// news returns when the store last answered, and when it last failed.
func (s *store) news() (heard, failed int64) {
	for _, e := range s.users {
		heard = max(heard, e.figures.heard.Load())
		failed = max(failed, e.figures.failed.Load())
	}
	return heard, failed
}

// pingIfQuiet keeps the state of a store without traffic from going stale. It
// does not wait for the answer.
func (s *store) pingIfQuiet(now time.Time) {
	heard, _ := s.news()
	i := slices.IndexFunc(s.users, func(e entry) bool { return !e.Off })
	if !s.Remote || s.Down || i < 0 || now.Sub(time.UnixMilli(heard)) < quietFor {
		return
	}
	t := s.users[i].tap
	if t.pinging.Swap(true) {
		return
	}
	go func() {
		defer t.pinging.Store(false)
		ctx, cancel := context.WithTimeout(context.Background(), pingTimeout)
		defer cancel()
		if t.limiter.Ping(ctx) {
			t.figures.heard.Store(time.Now().UnixMilli())
		}
	}()
}
