package main

import (
	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
)

// keyLoad has something for every key function to find.
var keyLoad = load{headers: "X-Api-Key: 0123456789abcdef0123456789abcdef\r\n" + cookies}

var keyFuncs = []struct {
	name string
	key  limiter.KeyFunc
}{
	{"ByIP", limiter.ByIP()},
	{"BySession", limiter.BySession()},
	{"ByUser", limiter.ByUser("id")},
	{"ByOrganizationIP", limiter.ByOrganizationIP("id")},
	{"ByHeader", limiter.ByHeader("X-API-Key")},
	{"ByParam", limiter.ByParam("id")},
	{"ByFunc", limiter.ByFunc(func(c *fiber.Ctx) (string, bool) { return c.Path(), true })},
	{"FirstOf", limiter.FirstOf(limiter.ByUser("nobody"), limiter.ByIP())},
	{"Join", limiter.Join(limiter.ByUser("id"), limiter.ByIP())},
}

func signIn(c *fiber.Ctx) error {
	c.Locals("id", 1234567)
	return c.Next()
}

func keyRows() (all []row) {
	for _, k := range keyFuncs {
		all = append(all, row{"Key: `" + k.name + "`", 0, func() []figure {
			return keyLoad.compare(onV2(us, fiber.Config{}, signIn, ours(config{Key: k.key})))
		}})
	}
	return all
}
