package limiter

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/utils"

	"github.com/limiter/limiter/internal/clientaddr"
	"github.com/limiter/limiter/internal/pathset"
)

// scope says which requests a limiter counts.
type scope struct {
	methods []string
	exempt  clientaddr.Ranges
	// paths has the patterns for each way of routing: the app is not known yet,
	// and there may be several.
	paths *[4]paths
}

type paths struct {
	mode             pathset.Mode
	include, exclude pathset.Set
}

var methodName = regexp.MustCompile(`^[A-Z][A-Z_-]*$`)

func (s *scope) compile(c *Config) error {
	for _, given := range c.Methods {
		method := strings.ToUpper(strings.TrimSpace(given))
		if !methodName.MatchString(method) {
			return invalid("Methods", fmt.Sprintf("%q", given), `give one method in each string, such as "POST"`)
		}
		if s.methods = append(s.methods, method); method == fiber.MethodGet {
			s.methods = append(s.methods, fiber.MethodHead)
		}
	}
	for _, given := range c.Exempt {
		r, err := clientaddr.ParseRange(given)
		if err != nil {
			return invalid("Exempt", fmt.Sprintf("%q", given), `give an address or a CIDR range, such as "10.0.0.0/8"`)
		}
		s.exempt = append(s.exempt, r)
	}
	for field, patterns := range map[string][]string{"Include": c.Include, "Exclude": c.Exclude} {
		for _, pattern := range patterns {
			if err := pathset.Check(pattern); err != nil {
				return invalid(field, fmt.Sprintf("%q", pattern), err.Error())
			}
		}
	}
	if len(c.Include)+len(c.Exclude) > 0 {
		include := c.Include
		if len(include) == 0 {
			include = []string{"*"}
		}
		s.paths = new([4]paths)
		for i := range s.paths {
			mode := pathset.Mode{CaseSensitive: i&1 != 0, StrictSlash: i&2 != 0}
			s.paths[i] = paths{mode, pathset.New(include, mode), pathset.New(c.Exclude, mode)}
		}
	}
	return nil
}

func (l *Limiter) skips(c *fiber.Ctx, x *exchange) bool {
	return l.off ||
		l.methods != nil && !slices.Contains(l.methods, c.Method()) ||
		l.paths != nil && !l.coversPath(c, &x.buf) ||
		l.exempt != nil && l.exempts(c) ||
		l.cfg.Next != nil && l.cfg.Next(c) ||
		x.find(l) != nil // mounted twice on this request's way
}

// coversPath tries the path as routed, and then as a file server or a proxied
// service would read it: decoded, with dots and doubled slashes resolved.
func (s *scope) coversPath(c *fiber.Ctx, buf *[]byte) bool {
	app, i := appOf(c), 0
	if app.caseSensitive {
		i |= 1
	}
	if app.strictRouting {
		i |= 2
	}
	routed := c.Path()
	if s.paths[i].cover(routed, buf) {
		return true
	}
	cleaned := utils.UnsafeString(c.Request().URI().Path())
	if strings.HasSuffix(cleaned, "/.") { // older fasthttp leaves this one
		cleaned = cleaned[:len(cleaned)-1]
	}
	return cleaned != routed && s.paths[i].cover(cleaned, buf)
}

func (p *paths) cover(path string, buf *[]byte) bool {
	path = p.mode.Fold(path, buf)
	return p.include.Contains(path) && !p.exclude.Contains(path)
}

func (s *scope) exempts(c *fiber.Ctx) bool {
	_, origin := addresses(c)
	return s.exempt.Contains(origin)
}
