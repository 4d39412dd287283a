package behaviour

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter/dashboard"
	"github.com/limiter/limiter/internal/testserver"
)

func openDashboard(t *testing.T) *dashboard.Dashboard {
	d, err := dashboard.New(func(c *fiber.Ctx) bool { return c.Get("Role") == "admin" })
	testserver.Must(t, err)
	return d
}

func TestDashboardAuthorization(t *testing.T) {
	if _, err := dashboard.New(nil); err == nil {
		t.Error("made without authorization")
	}
	app, d := fiber.New(), openDashboard(t)
	app.Use("/limits", d.Handler())
	app.Group("/:tenant/ops").Get("/", d.Handler())
	for request, want := range map[string]int{
		"GET /limits guest": 403, "GET /limits?data guest": 403, "GET /LIMITS/x/?data guest": 403, "POST /limits guest": 403,
		"HEAD /a/ops?data guest": 403, "GET /limits/ admin": 200, "GET /acme/ops?data admin": 200, "POST /limits admin": 405,
		"GET /limitsx?data guest": 404,
	} {
		parts := strings.Fields(request)
		req := httptest.NewRequest(parts[0], parts[1], nil)
		req.Header.Set("Role", parts[2])
		resp, err := app.Test(req)
		testserver.Must(t, err)
		if resp.StatusCode != want || want == 200 && !strings.HasPrefix(resp.Header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s: got %d with %v, want %d", request, resp.StatusCode, resp.Header, want)
		}
	}
}
