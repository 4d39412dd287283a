package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/gofiber/fiber/v2"
)

type contact struct {
	Name         string `json:"name,omitempty"`
	Organization string `json:"organization,omitempty"`
	Message      string `json:"message,omitempty"`
}

type contacts struct {
	mu  sync.Mutex
	all []contact
}

func (s *contacts) snapshot() []contact {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append([]contact{}, s.all...)
}

func (s *contacts) list(c *fiber.Ctx) error { return c.JSON(s.snapshot()) }

// export streams slowly, as a real one would, so that two can overlap.
func (s *contacts) export(c *fiber.Ctx) error {
	all := s.snapshot()
	c.Set(fiber.HeaderContentType, "application/x-ndjson")
	c.Context().SetBodyStreamWriter(func(w *bufio.Writer) {
		for _, one := range all {
			if json.NewEncoder(w).Encode(one) != nil || w.Flush() != nil {
				return
			}
			time.Sleep(200 * time.Millisecond)
		}
	})
	return nil
}

func (s *contacts) report(c *fiber.Ctx) error {
	return c.JSON(map[string]int{"contacts": len(s.snapshot())})
}

// add takes a contact from a signed-in user, or from an organization's public form.
func (s *contacts) add(c *fiber.Ctx) error {
	var given contact
	if c.BodyParser(&given) != nil || given == (contact{}) {
		return fiber.NewError(fiber.StatusBadRequest, "Give a name, an organization or a message")
	}
	given.Organization = c.Params("org", given.Organization)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = append(s.all, given)
	return c.Status(fiber.StatusCreated).JSON(given)
}

// events streams the number of contacts until the client or the server goes.
func (s *contacts) events(c *fiber.Ctx) error {
	shutdown := c.Context().Done()
	c.Set(fiber.HeaderContentType, "text/event-stream")
	c.Context().SetBodyStreamWriter(func(w *bufio.Writer) {
		for {
			if _, err := fmt.Fprintf(w, "data: {\"contacts\":%d}\n\n", len(s.snapshot())); err != nil || w.Flush() != nil {
				return
			}
			select {
			case <-shutdown:
				return
			case <-time.After(time.Second):
			}
		}
	})
	return nil
}
