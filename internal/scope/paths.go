// Package pathset matches request paths against exact and prefix patterns.
package pathset

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/gofiber/fiber/v2/utils"
)

// Mode is how a router compares paths.
type Mode struct {
	CaseSensitive, StrictSlash bool
}

// Set is a set of paths. A lookup is a binary search.
type Set struct {
	exact    []string // sorted
	prefixes []string // sorted, and none starts with another
}

var parameter = regexp.MustCompile(`(^|[^\\]):[^/]`)

// Check says what is wrong with a pattern, and how to mend it.
func Check(pattern string) error {
	switch p := strings.TrimSpace(pattern); {
	case p == "*":
		return nil
	case !strings.HasPrefix(p, "/"):
		return errors.New(`start it with a slash, as in "/api/*"`)
	case strings.Contains(strings.TrimSuffix(p, "*"), "*"):
		return errors.New(`a * can only end a pattern, as in "/api/*"`)
	case parameter.MatchString(p):
		return errors.New(`patterns have no :parameters; end the prefix with a *, or put the limiter on that route`)
	case strings.Contains(p, "?"):
		return errors.New("patterns match the path alone; leave out the query")
	}
	return nil
}

// New compiles patterns that passed Check.
func New(patterns []string, mode Mode) Set {
	var s Set
	for _, p := range patterns {
		p = strings.ReplaceAll(strings.TrimSpace(p), `\:`, ":")
		if !mode.CaseSensitive {
			p = utils.ToLower(p)
		}
		p, isPrefix := strings.CutSuffix(p, "*")
		if isPrefix {
			s.prefixes = append(s.prefixes, p)
			p = strings.TrimSuffix(p, "/") // "/api/*" covers "/api"
		}
		s.exact = append(s.exact, mode.trim(p))
	}
	slices.Sort(s.exact)
	slices.Sort(s.prefixes)
	var shortest []string
	for _, p := range s.prefixes {
		if len(shortest) == 0 || !strings.HasPrefix(p, shortest[len(shortest)-1]) {
			shortest = append(shortest, p)
		}
	}
	s.prefixes = shortest
	return s
}

// Fold returns path in the form that Contains takes, using buf if it must.
func (m Mode) Fold(path string, buf *[]byte) string {
	if !m.CaseSensitive && strings.ContainsFunc(path, func(r rune) bool { return 'A' <= r && r <= 'Z' }) {
		*buf = utils.ToLowerBytes(append((*buf)[:0], path...))
		path = utils.UnsafeString(*buf)
	}
	return m.trim(path)
}

func (m Mode) trim(path string) string {
	if m.StrictSlash {
		return path
	}
	return strings.TrimRight(path, "/")
}

// Contains reports whether a folded path is in the set.
func (s *Set) Contains(path string) bool {
	i, found := slices.BinarySearch(s.prefixes, path)
	if found || i > 0 && strings.HasPrefix(path, s.prefixes[i-1]) {
		return true
	}
	_, found = slices.BinarySearch(s.exact, path)
	return found
}
