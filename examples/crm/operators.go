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

// lookUp tells the dashboard what only the app knows of an email: its plan and its sessions.
func (a *accounts) lookUp(_ *fiber.Ctx, text string) ([]dashboard.Match, error) {
	email := strings.ToLower(text)
	a.mu.Lock()
	defer a.mu.Unlock()
	u, known := a.users[email]
	if !known {
		return nil, nil
	}
	matches := []dashboard.Match{{Limiter: "reports", Limits: reportPlans[u.plan]}}
	for id, owner := range a.sessions {
		if owner == email {
			matches = append(matches, dashboard.Match{Limiter: "API_RATE_LIMIT", Key: limiter.SessionKey(sessionCookie, id)})
		}
	}
	return matches, nil
}
