package board

import (
	"fmt"
	"slices"
	"strings"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/watch"
)

// store is a place where limiters count, and those limiters.
type store struct {
	watch.Store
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
			name := storeWords(e.Store.Backend)
			sameKind[name]++
			if n := sameKind[name]; n > 1 {
				name += fmt.Sprint(" ", n)
			}
			stores = append(stores, &store{Store: e.Store, name: name})
		}
		stores[i].users = append(stores[i].users, e)
	}
	return stores
}

// nameOf returns "" for a store that is not known.
func nameOf(id any, stores []*store) string {
	if i := slices.IndexFunc(stores, func(s *store) bool { return s.ID == id }); i >= 0 {
		return stores[i].name
	}
	return ""
}

// meanwhile says what the store's limiters do without it.
func (s *store) meanwhile() (sentences []string) {
	for policy, does := range policyWords {
		var names []string
		for _, e := range s.users {
			if e.Policy == core.Policy(policy) && !e.DryRun && e.obstacle() == "" {
				names = append(names, e.Name)
			}
		}
		if names != nil {
			sentences = append(sentences, fmt.Sprintf("For %s, %s.", strings.Join(names, ", "), does))
		}
	}
	return sentences
}
