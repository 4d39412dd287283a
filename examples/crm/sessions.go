package main

import (
	"crypto/rand"
	"strings"
	"time"

	"github.com/gofiber/fiber/v2"
)

const (
	sessionLife = 24 * time.Hour
	// listedSessions is how many of a user's latest sessions an operator can find.
	listedSessions = 20
)

var errNoSessions = fiber.NewError(fiber.StatusServiceUnavailable, "The store of sessions does not answer")

// sessions are in a store, so that every copy of the app knows them.
type sessions struct{ store fiber.Storage }

func (s sessions) start(email string) (id string, err error) {
	ids, err := s.of(email)
	if err != nil {
		return "", err
	}
	id = rand.Text()
	// Of two sign-ins at the same moment, one may be missing from the list. It still works.
	ids = append(ids[max(len(ids)+1-listedSessions, 0):], id)
	if s.store.Set("crm_session_"+id, []byte(email), sessionLife) != nil ||
		s.store.Set("crm_sessions_of_"+email, []byte(strings.Join(ids, " ")), sessionLife) != nil {
		return "", errNoSessions
	}
	return id, nil
}

// owner returns "" if the request has no session.
func (s sessions) owner(c *fiber.Ctx) (email string, err error) {
	return s.get("crm_session_" + c.Cookies(sessionCookie))
}

func (s sessions) of(email string) (ids []string, err error) {
	list, err := s.get("crm_sessions_of_" + email)
	return strings.Fields(list), err
}

func (s sessions) get(key string) (string, error) {
	value, err := s.store.Get(key)
	if err != nil {
		return "", errNoSessions
	}
	return string(value), nil
}
