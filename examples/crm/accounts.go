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

// accounts keeps users in memory, and prints the mail it would send.
type accounts struct {
	sessions sessions

	mu     sync.Mutex
	users  map[string]user   // by email
	tokens map[string]string // email by path and mailed token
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

func newAccounts(store fiber.Storage) *accounts {
	return &accounts{sessions: sessions{store}, tokens: map[string]string{}, users: map[string]user{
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
	_, taken := a.users[given.Email]
	if !taken {
		a.users[given.Email] = u
	}
	a.mu.Unlock()
	if taken {
		return fiber.NewError(fiber.StatusConflict, "That email has an account")
	}
	return a.startSession(c, given.Email)
}

// find returns the zero user for an unknown email.
func (a *accounts) find(email string) user {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.users[email]
}

func (a *accounts) signIn(c *fiber.Ctx) error {
	given := credentialsOf(c)
	if u := a.find(given.Email); subtle.ConstantTimeCompare(hashPassword(given.Password, u.salt), u.hash) != 1 {
		return fiber.NewError(fiber.StatusUnauthorized, "Wrong email or password")
	}
	return a.startSession(c, given.Email)
}

func (a *accounts) startSession(c *fiber.Ctx, email string) error {
	id, err := a.sessions.start(email)
	if err != nil {
		return err
	}
	c.Cookie(&fiber.Cookie{Name: sessionCookie, Value: id, HTTPOnly: true, SameSite: fiber.CookieSameSiteLaxMode})
	return c.JSON(map[string]string{"email": email, "plan": a.find(email).plan})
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
	email, ok := a.tokens[link]
	if ok {
		delete(a.tokens, link)
		use(email)
	}
	a.mu.Unlock()
	if !ok {
		return fiber.NewError(fiber.StatusUnauthorized, "That link is not valid")
	}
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
	email, err := a.sessions.owner(c)
	if err != nil {
		return err
	}
	if email == "" {
		return fiber.ErrUnauthorized
	}
	c.Locals(emailLocal, email)
	c.Locals(planLocal, a.find(email).plan)
	return c.Next()
}

func emailOf(c *fiber.Ctx) string {
	email, _ := c.Locals(emailLocal).(string)
	return email
}

// organizationOf stands in for a table of members.
func organizationOf(email string) string { return email[strings.LastIndex(email, "@")+1:] }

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
