package board

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/board/fleet"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/watch"
)

// record is the way to one key's record: the key, and a limiter that can be asked about it.
type record struct {
	entry
	watch.Target
}

func (r *record) ref() fleet.KeyRef {
	return fleet.KeyRef{LimiterID: r.id, Limiter: r.Name, Key: r.Hash.String(), Home: r.board.homeOf(r.Store), Stray: r.Stray}
}

// records returns a list for each key that the text stands for: the app's, or else one.
// A list has the ways in which its key may be spelt, the likeliest first.
func (e *entry) records(q *query) (lists [][]record) {
	matches := slices.DeleteFunc(slices.Clone(q.matches), func(m Match) bool { return !m.names(e.Name) })
	if len(matches) == 0 && q.text != "" {
		matches = []Match{{}}
	}
	for _, m := range matches {
		spellings := []core.Key{m.Key}
		if m.Key == (core.Key{}) {
			spellings = e.limiter.Keys(q.text)
		}
		var list []record
		for _, key := range spellings {
			hash, _ := e.limiter.HashOf(key, m.Limits) // it fails only on more limits than a plan can have
			list = append(list, record{*e, watch.Target{Key: key, Hash: hash, Plan: m.Limits}})
		}
		if list != nil {
			lists = append(lists, list)
		}
	}
	return lists
}

func (m Match) names(limiter string) bool {
	return strings.EqualFold(strings.TrimSpace(m.Limiter), limiter)
}

// byHash returns a hash's record. stray says that it may be that of another limiter on e's store.
func (e *entry) byHash(hash keyhash.Hash, stray bool) record {
	r := record{*e, watch.Target{Hash: core.KeyHash(hash), Stray: stray}}
	if stray {
		r.Description = watch.Description{Name: "an unknown limiter", Store: e.Store}
	}
	return r
}

// reach returns the record that ref names. An error says why this process cannot get at it,
// though another may.
func reach(ref fleet.KeyRef, entries []entry) (record, error) {
	i := slices.IndexFunc(entries, func(e entry) bool { return e.id == ref.LimiterID })
	if i < 0 { // an unnamed limiter's ID changes when its line of code moves
		i = slices.IndexFunc(entries, func(e entry) bool { return e.Name == ref.Limiter })
	}
	hash, isHash := keyhash.Parse(ref.Key)
	if i < 0 || !isHash {
		return record{}, errors.New("the instance that answered does not have this limiter")
	}
	e := &entries[i]
	r := e.byHash(hash, ref.Stray)
	if why := e.obstacle(); why != "" {
		return r, fmt.Errorf("the limiter cannot be asked, as %s", why)
	}
	if ref.Home != r.ref().Home {
		return r, errors.New("the record is in another instance's memory, or the app has restarted")
	}
	return r, nil
}
