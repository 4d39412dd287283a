package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/limiter/limiter/internal/testserver"
)

const signInPath = "POST /api/auth/sign-in/email"

// browser is a client of one running CRM.
type browser struct {
	*testing.T
	*testserver.Process
	addr string
	http.Client
}

func start(t *testing.T, binary string, env ...string) *browser {
	addr, cmd := testserver.FreeAddr(t), exec.Command(binary)
	cmd.Env = append(append(os.Environ(), "ADDR="+addr, "API_RATE_LIMIT=", "AUTH_RATE_LIMIT=", "RATE_LIMIT_STORAGE="), env...)
	return (&browser{T: t, Process: testserver.Start(t, cmd, addr), addr: addr}).another()
}

func (b browser) another() *browser {
	b.Jar, _ = cookiejar.New(nil)
	return &b
}

func (b *browser) send(request, form string) *http.Response {
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequest(method, "http://"+b.addr+path, strings.NewReader(form))
	testserver.Must(b, err)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, err := b.Do(req)
	testserver.Must(b, err)
	return resp
}

// expect sends a request n times, and returns the last body.
func (b *browser) expect(n, status int, request, form string) (body string) {
	b.Helper()
	for i := range n {
		resp := b.send(request, form)
		text, err := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		if err != nil || resp.StatusCode != status {
			b.Fatalf("%s, number %d: got %d %s, %v; want %d", request, i+1, resp.StatusCode, text, err, status)
		}
		body = string(text)
	}
	return body
}

func (b *browser) as(name string) *browser {
	b.Helper()
	b = b.another()
	b.expect(1, 200, signInPath, "email="+name+"@example.com&password="+demoPassword)
	return b
}

func (b *browser) mailedLink() string {
	links := regexp.MustCompile(`/api/auth/\S+token=\w+`).FindAllString(b.Output(), -1)
	return links[len(links)-1]
}

func TestCRM(t *testing.T) {
	binary := testserver.Build(t, ".")

	t.Run("Home", func(t *testing.T) {
		guest := start(t, binary)
		page := guest.expect(1, 200, "GET /", "")
		guest.expect(1, 200, "GET "+regexp.MustCompile(`href="(.+?)"`).FindStringSubmatch(page)[1], "")
		form := "POST " + regexp.MustCompile(`action="(.+?)"`).FindStringSubmatch(page)[1]
		guest.expect(3, 201, form, "message=hello")
		guest.expect(1, 429, form, "message=hello")
	})

	t.Run("LookUp", func(t *testing.T) {
		pro := start(t, binary).as("pro")
		pro.expect(2, 200, "GET /api/reports", "")
		req, err := http.NewRequest("GET", "http://"+pro.addr+"/limits?lookup", nil)
		testserver.Must(t, err)
		req.Header.Set("X-Limiter-Lookup", "Pro@example.com")
		resp, err := pro.Do(req)
		testserver.Must(t, err)
		defer resp.Body.Close()
		found, err := io.ReadAll(resp.Body)
		if err != nil || !strings.Contains(string(found), "2 used, 9,998 left") || !strings.Contains(string(found), "2 used, 58 left") {
			t.Errorf("%s, %v", found, err)
		}
	})

	for _, storage := range []string{"", "memory://", "redis://"} {
		t.Run("API "+storage, func(t *testing.T) {
			if storage == "redis://" {
				storage += testserver.StartRedis(t).Addr
			}
			guest := start(t, binary, "RATE_LIMIT_STORAGE="+storage)
			guest.expect(70, 401, "GET /api/contacts", "")
			ada := guest.as("ada")
			ada.expect(60, 200, "GET /api/contacts", "")
			ada.expect(1, 429, "GET /api/contacts", "")
			guest.as("pro").expect(1, 201, "POST /api/contacts", "name=Example")

			stream := ada.send("GET /api/events", "")
			defer stream.Body.Close()
			testserver.Must(t, ada.Process.Process.Signal(syscall.SIGTERM))
			events, err := io.ReadAll(stream.Body)
			if exit := ada.Wait(); err != nil || exit != nil || !strings.HasPrefix(string(events), `data: {"contacts":1}`) {
				t.Errorf("stopping with a stream open: %q, %v, exit %v", events, err, exit)
			}
		})
	}

	t.Run("Auth", func(t *testing.T) {
		b := start(t, binary)
		b.expect(1, 200, "POST /api/auth/sign-up/email", "email=new@example.com&password=long-enough")
		b.expect(1, 200, "POST /api/auth/sign-in/magic-link", "email=new@example.com")
		b.expect(1, 200, "GET "+b.mailedLink(), "")
		b.expect(1, 401, "GET "+b.mailedLink(), "")
		b.expect(1, 200, "POST /api/auth/request-password-reset", "email=new@example.com")
		b.expect(1, 200, "POST "+b.mailedLink(), "password="+demoPassword)
		b.expect(4, 401, signInPath, "email=new@example.com&password=long-enough")
		b.as("new").as("ada")
		for _, path := range []string{"sign-in/email", "sign-in/magic-link", "sign-up/email", "request-password-reset", "reset-password"} {
			b.expect(1, 429, "POST /api/auth/"+path, "")
		}
	})

	t.Run("FailedLogins", func(t *testing.T) {
		b := start(t, binary, "AUTH_RATE_LIMIT=off")
		b.expect(4, 401, signInPath, "email=ada@example.com")
		b.as("ada")
		b.expect(5, 401, signInPath, "email=+ADA@Example.com")
		b.expect(1, 429, signInPath, "email=ada@example.com&password="+demoPassword)
		b.as("pro").expect(1, 403, "POST /admin/unblock", "email=ada@example.com")
		b.as("admin").expect(1, 204, "POST /admin/unblock", "email=ada@example.com")
		b.as("ada")
	})

	t.Run("Routes", func(t *testing.T) {
		b := start(t, binary)
		b.expect(3, 201, "POST /forms/acme", "message=hello")
		b.expect(1, 429, "POST /forms/acme", "message=hello")
		b.expect(1, 201, "POST /forms/globex", "message=hello")
		ada, pro, admin := b.as("ada"), b.as("pro"), b.as("admin")
		running := ada.send("GET /api/export", "")
		ada.expect(1, 429, "GET /api/export", "") // which uses nothing of the hour
		_, _ = io.Copy(io.Discard, running.Body)
		_ = running.Body.Close()
		ada.expect(1, 200, "GET /api/export", "")
		ada.expect(3, 200, "GET /api/reports", "")
		pro.expect(5, 200, "GET /api/reports", "")
		admin.expect(20, 200, "GET /admin/users", "")
		for want, got := range map[string]string{
			"two an hour":      ada.expect(1, 429, "GET /api/export", ""),
			"no more reports":  ada.expect(1, 429, "GET /api/reports", ""),
			"Your plan":        pro.expect(1, 429, "GET /api/reports", ""),
			"RATE_LIMITED":     admin.expect(1, 429, "GET /admin/users", ""),
			"/forms/acme":      b.expect(1, 200, "GET /limits?data", ""),
			b.addr + "/limits": b.Output(),
		} {
			if !strings.Contains(got, want) {
				t.Errorf("no %q in %s", want, got)
			}
		}
	})

	t.Run("OrganizationQuota", func(t *testing.T) {
		const add, contact = "POST /api/contacts", "name=Example"
		storage := "RATE_LIMIT_STORAGE=redis://" + testserver.StartRedis(t).Addr
		one, other := start(t, binary, storage), start(t, binary, storage)
		ada, pro, admin := one.as("ada"), other.as("pro"), one.as("admin")
		ada.expect(10, 201, add, contact)
		ada.addr = other.addr // which knows her session too
		if got := ada.expect(20, 429, add, contact); !strings.Contains(got, "ten contacts a minute") {
			t.Errorf("got %s, want the user's limit to answer", got)
		}
		pro.expect(10, 201, add, contact)
		admin.expect(5, 201, add, contact)
		if got := admin.expect(1, 429, add, contact); !strings.Contains(got, "Your organization") {
			t.Errorf("got %s, want the organization's quota to answer", got)
		}
		outsider := one.another()
		outsider.expect(1, 200, "POST /api/auth/sign-up/email", "email=new@example.org&password=long-enough")
		outsider.expect(1, 201, add, contact)
	})

	t.Run("TwoProcessesOnOneRedis", func(t *testing.T) {
		storage := "RATE_LIMIT_STORAGE=redis://" + testserver.StartRedis(t).Addr
		both := []*browser{start(t, binary, storage), start(t, binary, storage)}
		for i := range 14 {
			both[i%2].expect(1, []int{401, 429}[i/10], signInPath, fmt.Sprintf("email=%d@example.com", i))
		}
	})
}
