package main

import (
	"strings"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/dashboard"
)

// onThisMachine stands in for a check that the user is an operator. Behind a proxy
// on the same machine it would let everyone in.
func onThisMachine(c *fiber.Ctx) bool { return limiter.ClientIP(c).IsLoopback() }

// operator names whoever is signed in. For nobody, the dashboard gives their address.
func (a *accounts) operator(c *fiber.Ctx) string {
	email, _ := a.sessions.owner(c)
	return email
}

// lookUp tells the dashboard what only the app knows of an email: its plan, its organization and its sessions.
func (a *accounts) lookUp(_ *fiber.Ctx, text string) ([]dashboard.Match, error) {
	email := strings.ToLower(text)
	plan := a.find(email).plan
	if plan == "" {
		return nil, nil
	}
	matches := []dashboard.Match{
		{Limiter: "reports", Limits: reportPlans[plan]},
		{Limiter: "organization", Key: limiter.CustomKey(organizationOf(email))},
	}
	ids, err := a.sessions.of(email)
	for _, id := range ids {
		matches = append(matches, dashboard.Match{Limiter: "API_RATE_LIMIT", Key: limiter.SessionKey(sessionCookie, id)})
	}
	return matches, err
}
