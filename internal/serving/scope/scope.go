// Package scope says which requests a limiter counts: by method, path and address.
package scope

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/serving/clientaddr"
	"github.com/limiter/limiter/internal/serving/request"
	"github.com/limiter/limiter/internal/text"
)

// Scope is a set of requests.
type Scope struct {
	methods []string
	exempt  clientaddr.Ranges
	// The patterns are compiled for each way of routing: the app is not known
	// yet, and there may be several.
	paths []paths
}

type paths struct {
	mode             mode
	include, exclude pathSet
}

var modes = []mode{{}, {caseSensitive: true}, {strictSlash: true}, {caseSensitive: true, strictSlash: true}}

var methodName = regexp.MustCompile(`^[A-Z][A-Z_-]*$`)

// New returns nil for a Scope that covers every request.
func New(methods, exempt, include, exclude []string) (*Scope, error) {
	if len(methods)+len(exempt)+len(include)+len(exclude) == 0 {
		return nil, nil
	}
	s := new(Scope)
	for _, given := range methods {
		method := strings.ToUpper(strings.TrimSpace(given))
		if !methodName.MatchString(method) {
			return nil, counting.Invalid("Methods", strconv.Quote(given), `give one method in each string, such as "POST"`)
		}
		s.methods = append(s.methods, method)
		if method == fasthttp.MethodGet {
			s.methods = append(s.methods, fasthttp.MethodHead)
		}
	}
	for _, given := range exempt {
		r, err := clientaddr.ParseRange(given)
		if err != nil {
			return nil, counting.Invalid("Exempt", strconv.Quote(given), `give an address or a CIDR range, such as "10.0.0.0/8"`)
		}
		s.exempt = append(s.exempt, r)
	}
	return s, s.compilePaths(include, exclude)
}

func (s *Scope) compilePaths(include, exclude []string) error {
	if err := cmp.Or(checkPatterns("Include", include), checkPatterns("Exclude", exclude)); err != nil {
		return err
	}
	if len(include)+len(exclude) == 0 {
		return nil
	}
	if len(include) == 0 {
		include = []string{"*"}
	}
	for _, m := range modes {
		s.paths = append(s.paths, paths{m, newPathSet(include, m), newPathSet(exclude, m)})
	}
	return nil
}

// Methods returns the methods that s is limited to. s may be nil.
func (s *Scope) Methods() []string {
	if s == nil {
		return nil
	}
	return s.methods
}

// Exempt returns the addresses that s leaves out. s may be nil.
func (s *Scope) Exempt() clientaddr.Ranges {
	if s == nil {
		return nil
	}
	return s.exempt
}

// Covers reports whether a request is in scope, given its method and path as routed.
func (s *Scope) Covers(r *request.Request, method, path string) bool {
	return (s.methods == nil || slices.Contains(s.methods, method)) &&
		(s.paths == nil || s.coversPath(r, path)) &&
		(s.exempt == nil || !s.exempts(r))
}

// coversPath tries the path as routed, and then as a file server or a proxied
// service would read it: decoded, with dots and doubled slashes resolved.
func (s *Scope) coversPath(r *request.Request, routed string) bool {
	p := &s.paths[slices.Index(modes, mode{r.App.CaseSensitive, r.App.StrictRouting})]
	if p.cover(routed, &r.Buf) {
		return true
	}
	cleaned := text.String(r.Ctx.Request.URI().Path())
	if strings.HasSuffix(cleaned, "/.") { // older fasthttp leaves this one
		cleaned = cleaned[:len(cleaned)-1]
	}
	return cleaned != routed && p.cover(cleaned, &r.Buf)
}

func (p *paths) cover(path string, buf *[]byte) bool {
	path = p.mode.fold(path, buf)
	return p.include.contains(path) && !p.exclude.contains(path)
}

func (s *Scope) exempts(r *request.Request) bool {
	client := r.Client()
	return !client.StandIn && s.exempt.Contains(client.Addr)
}
