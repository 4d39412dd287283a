package scope

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestPathSetAgreesWithTryingEachPattern(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	randomPath := func() string {
		path := "/"
		for range random.IntN(5) {
			path += []string{"a", "b", "/"}[random.IntN(3)]
		}
		return path
	}
	covers := func(pattern, path string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		return pattern == path || isPrefix && (strings.HasPrefix(path, prefix) || path+"/" == prefix)
	}
	for range 500 {
		var patterns []string
		for range random.IntN(6) {
			patterns = append(patterns, randomPath()+[]string{"", "*"}[random.IntN(2)])
		}
		set := newPathSet(patterns, mode{caseSensitive: true, strictSlash: true})
		for range 20 {
			path := randomPath()
			want := slices.ContainsFunc(patterns, func(pattern string) bool { return covers(pattern, path) })
			if set.contains(path) != want {
				t.Fatalf("%q contains %q: want %v", patterns, path, want)
			}
		}
	}
}
