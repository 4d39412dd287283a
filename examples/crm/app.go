package main

import (
	"errors"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/storage/memory/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/dashboard"
)

// reportPlans says how many reports each plan gets. A report that one of its
// limits refuses uses none of the others.
var reportPlans = map[string][]limiter.Limit{
	"free":  {{Name: "daily", Max: 3, Period: limiter.Day}},
	"pro":   {{Name: "burst", Max: 6, Window: time.Minute, Burst: 5}, {Name: "monthly", Max: 10_000, Period: limiter.Month}},
	"staff": {limiter.Unlimited},
}

// newApp takes a nil store to keep everything in this process.
func newApp(store fiber.Storage) (*fiber.App, error) {
	sessionStore := store
	if store == nil {
		sessionStore = memory.New()
	}
	users, crm := newAccounts(sessionStore), new(contacts)
	board, err := dashboard.New(onThisMachine, dashboard.Config{
		Storage: store, Manage: onThisMachine, Operator: users.operator, Lookup: users.lookUp,
	})
	if err != nil {
		return nil, err
	}
	observer := limiter.Observers(board, limiter.LogRefusals(nil))
	var mistakes error
	limit := func(cfg limiter.Config) *limiter.Limiter {
		cfg.Storage, cfg.Observer = store, observer
		l, err := limiter.NewLimiter(cfg)
		mistakes = errors.Join(mistakes, err)
		return l
	}

	// A call without a session passes this, and gets the route's 401.
	api := limit(limiter.Config{
		LimitEnv: "API_RATE_LIMIT", Max: 60, Window: "10s", Key: limiter.BySession(sessionCookie),
		Include: []string{"/api/*"}, Exclude: []string{"/api/auth/*", "/api/events"},
	})
	// A good login never clears this one, or an attacker could log in to an
	// account of their own between guesses.
	auth := limit(limiter.Config{
		LimitEnv: "AUTH_RATE_LIMIT", Max: 10, Window: "60s", Key: limiter.ByIP(), Methods: []string{"POST"},
		Include: []string{"/api/auth/sign-in/*", "/api/auth/sign-up/*", "/api/auth/request-password-reset", "/api/auth/reset-password"},
	})
	failures := limit(limiter.Config{
		Name: "failed-logins", Max: 5, Window: "15m", SkipSuccessfulRequests: true,
		KeyGenerator: func(c *fiber.Ctx) string { return credentialsOf(c).Email },
		Lockout:      []time.Duration{15 * time.Minute, time.Hour, 24 * time.Hour},
		Message:      "Too many failed sign-ins for this account",
	})
	forms := limit(limiter.Config{Name: "forms", Max: 3, Key: limiter.Join(limiter.ByParam("org"), limiter.ByIP())})
	exports := limit(limiter.Config{
		Name: "exports", Key: limiter.ByUser(emailLocal), Message: "You can run one export at a time, and two an hour",
		Limits: []limiter.Limit{{Name: "at once", Max: 1, InFlight: true}, {Name: "hourly", Max: 2, Window: time.Hour}},
	})
	reports := limit(limiter.Config{
		Name: "reports", Key: limiter.ByUser(emailLocal), Message: "Your plan has no more reports for now",
		LimitsFunc: func(c *fiber.Ctx) []limiter.Limit { return reportPlans[planOf(c)] },
		Limits:     reportPlans["free"], // for a plan that is not in the map
	})
	// These two decide together, so a user who is refused uses none of their colleagues' quota.
	adding := limit(limiter.Config{Name: "new-contacts", Max: 10, Key: limiter.ByUser(emailLocal), Message: "You can add ten contacts a minute"})
	quota := limit(limiter.Config{
		Name: "organization", Limits: []limiter.Limit{{Max: 25, Period: limiter.Month}},
		KeyGenerator: func(c *fiber.Ctx) string { return organizationOf(emailOf(c)) },
		Message:      "Your organization has added all of this month's contacts",
	})
	admin := limit(limiter.Config{Name: "admin", Max: 20, Key: limiter.ByUser(emailLocal)})
	if mistakes != nil {
		return nil, mistakes
	}

	app := fiber.New(fiber.Config{DisableStartupMessage: true, Immutable: true, BodyLimit: 16 << 10, ErrorHandler: asJSON})
	app.Get("/", home)
	app.All("/limits", board.Handler())
	app.Use(api.Handler(), auth.Handler())

	app.Post("/api/auth/sign-up/email", users.signUp)
	app.Post("/api/auth/sign-in/email", failures.Handler(), func(c *fiber.Ctx) error {
		if err := users.signIn(c); err != nil {
			return err
		}
		_, _ = failures.Reset(c) // if the store is down, the old failures expire by themselves
		return nil
	})
	app.Post("/api/auth/sign-in/magic-link", users.mailToken("/api/auth/magic-link/verify"))
	app.Get("/api/auth/magic-link/verify", users.signInByToken)
	app.Post("/api/auth/request-password-reset", users.mailToken("/api/auth/reset-password"))
	app.Post("/api/auth/reset-password", users.resetPassword)
	app.Post("/forms/:org", forms.Handler(), crm.add)

	signedIn := app.Group("/api", users.requireSession)
	signedIn.Get("/contacts", crm.list)
	signedIn.Post("/contacts", limiter.All(adding, quota), crm.add)
	signedIn.Get("/events", crm.events)
	signedIn.Get("/export", exports.Handler(), crm.export)
	signedIn.Get("/reports", reports.Handler(), crm.report)

	staff := app.Group("/admin", users.requireSession, admin.Handler(), requireStaff)
	staff.Get("/users", users.list)
	staff.Post("/unblock", func(c *fiber.Ctx) error {
		if _, err := failures.ResetKey(c.UserContext(), limiter.CustomKey(credentialsOf(c).Email)); err != nil {
			return fiber.ErrServiceUnavailable
		}
		return c.SendStatus(fiber.StatusNoContent)
	})
	return app, nil
}

func asJSON(c *fiber.Ctx, err error) error {
	known := fiber.ErrInternalServerError
	errors.As(err, &known)
	return c.Status(known.Code).JSON(map[string]string{"error": known.Message})
}
