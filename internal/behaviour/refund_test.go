package behaviour

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/recover"

	"github.com/limiter/limiter"
)

// outcomes answers as the path says.
func outcomes(cfg limiter.Config) server {
	app := fiber.New()
	app.Use(recover.New(), limiter.New(cfg))
	app.Get("/ok", ok)
	app.Get("/status", func(c *fiber.Ctx) error { return c.SendStatus(400) })
	app.Get("/error", func(*fiber.Ctx) error { return errors.New("broken") })
	app.Get("/wrapped", func(*fiber.Ctx) error { return fmt.Errorf("login: %w", fiber.ErrUnauthorized) })
	app.Get("/redirect", func(*fiber.Ctx) error { return fiber.NewError(302) })
	app.Get("/panic", func(*fiber.Ctx) error { panic("handler") })
	return serve(app)
}

func remaining(s server, r request) string {
	return string(s.send(r).Header.Peek("RateLimit-Remaining"))
}

func TestSkipOptions(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		for path, failed := range map[string]bool{
			"/ok": false, "/redirect": false, "/status": true, "/error": true, "/wrapped": true, "/panic": true, "/missing": true,
		} {
			for _, skipFailed := range []bool{true, false} {
				s := outcomes(limiter.Config{
					Name: fmt.Sprint(path, skipFailed), Max: 10, Storage: store, Cost: func(*fiber.Ctx) int { return 3 },
					SkipFailedRequests: skipFailed, SkipSuccessfulRequests: !skipFailed,
				})
				want := map[bool]string{true: "10 10", false: "7 4"}[failed == skipFailed]
				if got := remaining(s, at("GET "+path)) + " " + remaining(s, at("GET "+path)); got != want {
					t.Errorf("%s, SkipFailedRequests %v: %s remaining, want %s", path, skipFailed, got, want)
				}
			}
		}
	})
}

func TestFailed(t *testing.T) {
	s := outcomes(limiter.Config{Max: 2, SkipSuccessfulRequests: true, Failed: func(c *fiber.Ctx, _ error) bool { return c.Path() == "/redirect" }})
	s.expect(t, "400 302 500 429", at("GET /status"), at("GET /redirect"), at("GET /panic"), at("GET /ok"))
}

func TestARefusalIsNotRefunded(t *testing.T) {
	outcomes(limiter.Config{Max: 1, SkipFailedRequests: true}).expect(t, "200 429 429", at("GET /ok"))
}

func TestSlowFailingLogins(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		var ran, arrived atomic.Int64
		everyone := make(chan struct{})
		arrive := func() {
			if arrived.Add(1) == 50 {
				close(everyone)
			}
		}
		race(50, get(), behind(limiter.New(limiter.Config{
			Max: 5, Storage: store, StorageTimeout: patient, SkipSuccessfulRequests: true,
			LimitReached: func(*fiber.Ctx) error { arrive(); return nil },
		}), func(*fiber.Ctx) error {
			ran.Add(1)
			arrive()
			<-everyone
			return fiber.ErrUnauthorized
		}))
		equal(t, ran.Load(), 5)
	})
}

func TestRefundAfterTheWindow(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		s := behind(limiter.New(limiter.Config{Max: 2, Storage: store, SkipFailedRequests: true}), func(c *fiber.Ctx) error {
			if c.Path() == "/slow" {
				time.Sleep(70 * time.Second)
				return fiber.ErrBadGateway
			}
			return nil
		})
		go s.send(at("GET /slow"))
		time.Sleep(65 * time.Second)
		s.expect(t, "200", get())
		time.Sleep(10 * time.Second)
		s.expect(t, "200 429", get())
	})
}

func TestRefundsCrossAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		cfg := limiter.Config{Name: "api", Max: 5, Storage: store, SkipFailedRequests: true}
		s := behind(limiter.New(cfg), func(c *fiber.Ctx) error {
			if c.Get("Then") == "down" {
				store.set(refuses)
			} else {
				store.heal()
			}
			return c.SendStatus(queryInt(c, "status", 500))
		})
		equal(t, remaining(s, at("GET /?status=200")), "4")
		equal(t, remaining(s, get("Then: down")), "4") // charged in the store, and refunded without it
		equal(t, remaining(s, get("Then: up")), "4")   // charged without the store, paid back, and refunded
		store.heal()
		equal(t, remaining(limited(cfg), get()), "3")
	})
}
