package limiter_test

import (
	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/extractors"
	"github.com/gofiber/fiber/v3/middleware/basicauth"
	"github.com/gofiber/fiber/v3/middleware/keyauth"

	limiter "github.com/limiter/limiter/fiberv3"
)

func ExampleByIdentity() {
	app := fiber.New()
	app.Use(limiter.New(limiter.Config{Key: limiter.ByIdentity(basicauth.UsernameFromContext)}))
	app.Use(limiter.New(limiter.Config{Key: limiter.ByIdentity(keyauth.TokenFromContext)}))
	app.Use(limiter.New(limiter.Config{Key: limiter.BySubject(jwtware.FromContext)}))
	app.Use(limiter.New(limiter.Config{Key: limiter.FirstOf(limiter.ByStoredSession(), limiter.ByIP())}))
	app.Use(limiter.New(limiter.Config{Key: limiter.ByExtractor(extractors.FromHeader("X-API-Key"))}))
}

func Example_behindAProxy() {
	app := fiber.New(fiber.Config{
		ProxyHeader:      fiber.HeaderXForwardedFor,
		TrustProxy:       true,
		TrustProxyConfig: fiber.TrustProxyConfig{Proxies: []string{"10.0.0.0/24"}},
	})
	app.Use(limiter.New())
}
