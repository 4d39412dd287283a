package scope

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/text"
)

// mode is how a router compares paths.
type mode struct {
	caseSensitive, strictSlash bool
}

// pathSet is a set of paths. A lookup is a binary search.
type pathSet struct {
	exact    []string // sorted
	prefixes []string // sorted, and none starts with another
}

var parameter = regexp.MustCompile(`(^|[^\\]):[^/]`)

func checkPatterns(field string, patterns []string) error {
	for _, pattern := range patterns {
		if fix := fixFor(pattern); fix != "" {
			return counting.Invalid(field, strconv.Quote(pattern), fix)
		}
	}
	return nil
}

// fixFor says how to fix a pattern, or "" if it is right.
func fixFor(pattern string) string {
	switch p := strings.TrimSpace(pattern); {
	case p == "*":
	case !strings.HasPrefix(p, "/"):
		return `start it with a slash, as in "/api/*"`
	case strings.Contains(strings.TrimSuffix(p, "*"), "*"):
		return `a * can only end a pattern, as in "/api/*"`
	case parameter.MatchString(p):
		return `patterns have no :parameters; end the prefix with a *, or put the limiter on that route`
	case strings.Contains(p, "?"):
		return "patterns match the path alone; leave out the query"
	}
	return ""
}

// newPathSet compiles patterns that passed checkPatterns.
func newPathSet(patterns []string, m mode) pathSet {
	var s pathSet
	for _, p := range patterns {
		p = strings.ReplaceAll(strings.TrimSpace(p), `\:`, ":")
		if !m.caseSensitive {
			p = string(text.Lower([]byte(p)))
		}
		p, isPrefix := strings.CutSuffix(p, "*")
		if isPrefix {
			s.prefixes = append(s.prefixes, p)
			p = strings.TrimSuffix(p, "/") // "/api/*" covers "/api"
		}
		s.exact = append(s.exact, m.trim(p))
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

// fold returns path in the form that contains takes. It may lie in buf.
func (m mode) fold(path string, buf *[]byte) string {
	if !m.caseSensitive {
		*buf = text.Lower(append((*buf)[:0], path...))
		path = text.String(*buf)
	}
	return m.trim(path)
}

func (m mode) trim(path string) string {
	if m.strictSlash {
		return path
	}
	return strings.TrimRight(path, "/")
}

// contains reports whether a folded path is in the set.
func (s *pathSet) contains(path string) bool {
	i, found := slices.BinarySearch(s.prefixes, path)
	if found || i > 0 && strings.HasPrefix(path, s.prefixes[i-1]) {
		return true
	}
	_, found = slices.BinarySearch(s.exact, path)
	return found
}
