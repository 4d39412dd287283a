package main

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"log"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/gofiber/fiber/v2"
)

const (
	sessionCookie = "session_id"
	demoPassword  = "open-sesame"
	emailLocal    = "email"
	planLocal     = "plan"
)

// accounts keeps users and sessions in memory, and prints the mail it would send.
type accounts struct {
	mu       sync.Mutex
	users    map[string]user   // by email
	sessions map[string]string // email by cookie
	tokens   map[string]string // email by path and mailed token
}

type user struct {
	plan, salt string
	hash       []byte
}

func newUser(plan, password string) user {
	salt := rand.Text()
	return user{plan, salt, hashPassword(password, salt)}
}

func hashPassword(password, salt string) []byte {
	const rounds = 10_000                                                          // few, to keep the example quick
	hash, _ := pbkdf2.Key(sha256.New, password, []byte(salt), rounds, sha256.Size) // fails only on the constants
	return hash
}

func newAccounts() *accounts {
	return &accounts{sessions: map[string]string{}, tokens: map[string]string{}, users: map[string]user{
		"ada@example.com":   newUser("free", demoPassword),
		"pro@example.com":   newUser("pro", demoPassword),
		"admin@example.com": newUser("staff", demoPassword),
	}}
}

type credentials struct{ Email, Password string }

// credentialsOf serves the limiter and the login alike, so that no spelling of
// an email can reach an account under another count.
func credentialsOf(c *fiber.Ctx) credentials {
	var given credentials
	if c.BodyParser(&given) != nil {
		return credentials{}
	}
	given.Email = strings.ToLower(strings.TrimSpace(given.Email))
	return given
}

func (a *accounts) signUp(c *fiber.Ctx) error {
	given := credentialsOf(c)
	if !strings.Contains(given.Email, "@") || len(given.Password) < 8 {
		return fiber.NewError(fiber.StatusBadRequest, "Give an email and a password of 8 characters or more")
	}
	u := newUser("free", given.Password)
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, taken := a.users[given.Email]; taken {
		return fiber.NewError(fiber.StatusConflict, "That email has an account")
	}
	a.users[given.Email] = u
	return a.startSession(c, given.Email)
}

func (a *accounts) signIn(c *fiber.Ctx) error {
	given := credentialsOf(c)
	a.mu.Lock()
	defer a.mu.Unlock()
	if u := a.users[given.Email]; subtle.ConstantTimeCompare(hashPassword(given.Password, u.salt), u.hash) != 1 {
		return fiber.NewError(fiber.StatusUnauthorized, "Wrong email or password")
	}
	return a.startSession(c, given.Email)
}

func (a *accounts) startSession(c *fiber.Ctx, email string) error {
	id := rand.Text()
	a.sessions[id] = email
	c.Cookie(&fiber.Cookie{Name: sessionCookie, Value: id, HTTPOnly: true, SameSite: fiber.CookieSameSiteLaxMode})
	return c.JSON(map[string]string{"email": email, "plan": a.users[email].plan})
}

func (a *accounts) mailToken(path string) fiber.Handler {
	return func(c *fiber.Ctx) error {
		email := credentialsOf(c).Email
		a.mu.Lock()
		defer a.mu.Unlock()
		if _, known := a.users[email]; known {
			link := path + "?token=" + rand.Text()
			a.tokens[link] = email
			log.Printf("mail to %q: %s", email, link)
		}
		return c.JSON(map[string]string{"status": "If that account exists, mail is on its way"})
	}
}

// redeem calls use, under the lock, with the email that the request's token was sent to.
func (a *accounts) redeem(c *fiber.Ctx, use func(email string)) error {
	link := c.Route().Path + "?token=" + c.Query("token")
	a.mu.Lock()
	defer a.mu.Unlock()
	email, ok := a.tokens[link]
	if !ok {
		return fiber.NewError(fiber.StatusUnauthorized, "That link is not valid")
	}
	delete(a.tokens, link)
	use(email)
	return a.startSession(c, email)
}

func (a *accounts) signInByToken(c *fiber.Ctx) error { return a.redeem(c, func(string) {}) }

func (a *accounts) resetPassword(c *fiber.Ctx) error {
	password := credentialsOf(c).Password
	if len(password) < 8 {
		return fiber.NewError(fiber.StatusBadRequest, "Give a password of 8 characters or more")
	}
	return a.redeem(c, func(email string) { a.users[email] = newUser(a.users[email].plan, password) })
}

func (a *accounts) requireSession(c *fiber.Ctx) error {
	a.mu.Lock()
	email, ok := a.sessions[c.Cookies(sessionCookie)]
	plan := a.users[email].plan
	a.mu.Unlock()
	if !ok {
		return fiber.ErrUnauthorized
	}
	c.Locals(emailLocal, email)
	c.Locals(planLocal, plan)
	return c.Next()
}

func planOf(c *fiber.Ctx) string {
	plan, _ := c.Locals(planLocal).(string)
	return plan
}

func requireStaff(c *fiber.Ctx) error {
	if planOf(c) != "staff" {
		return fiber.ErrForbidden
	}
	return c.Next()
}

func (a *accounts) list(c *fiber.Ctx) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return c.JSON(slices.Sorted(maps.Keys(a.users)))
}
