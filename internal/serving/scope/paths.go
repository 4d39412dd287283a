package scope

import (
	"errors"
	"regexp"
	"slices"
	"strings"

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

// checkPattern says what is wrong with a pattern, and how to fix it.
func checkPattern(pattern string) error {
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

// newPathSet compiles patterns that passed checkPattern.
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
