package e2e

import (
	"net/http"
	"strings"
	"testing"

	client "github.com/fasthttp/websocket"
	"github.com/gofiber/contrib/websocket"
	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

func TestWebSocketsInFlight(t *testing.T) {
	app := fiber.New(fiber.Config{DisableStartupMessage: true})
	app.Get("/", limiter.New(limiter.Config{Limits: []limiter.Limit{{Max: 1, InFlight: true}}}), websocket.New(func(conn *websocket.Conn) {
		for {
			kind, message, err := conn.ReadMessage()
			if err != nil || conn.WriteMessage(kind, message) != nil {
				return
			}
		}
	}))
	url := strings.Replace(listen(t, app), "http", "ws", 1)

	first, resp, err := client.DefaultDialer.Dial(url, nil)
	testserver.Must(t, err)
	if got := resp.Header.Get("RateLimit-Remaining"); got != "0" {
		t.Errorf("the handshake has RateLimit-Remaining %q, want 0", got)
	}
	for range 9 {
		if _, resp, err := client.DefaultDialer.Dial(url, nil); resp == nil || resp.StatusCode != http.StatusTooManyRequests {
			t.Fatalf("a second socket got %v, %v; want 429", resp, err)
		}
	}
	testserver.Must(t, first.WriteMessage(client.TextMessage, []byte("hello")))
	if _, echo, err := first.ReadMessage(); string(echo) != "hello" {
		t.Errorf("got the echo %q, %v; want hello", echo, err)
	}

	testserver.Must(t, first.Close())
	testserver.Eventually(t, patient, "the next socket to open", func() bool {
		conn, _, err := client.DefaultDialer.Dial(url, nil)
		return err == nil && conn.Close() == nil
	})
}
