package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

const nginxConfig = `daemon off; master_process off; pid nginx.pid; events {}
http {
	access_log off;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	proxy_cache_path cache keys_zone=pages:1m;
	upstream app { %[2]s }
	server {
		listen %[1]s;
		location / {
			proxy_pass http://app;
			proxy_set_header Host $http_host;
			proxy_cache pages;
			proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
		}
	}
}`

// behindNginx serves handlers, and returns their own URL and the proxy's address.
func behindNginx(t *testing.T, handlers ...any) (direct, front string) {
	app := fiber.New(fiber.Config{
		DisableStartupMessage: true, ProxyHeader: "X-Forwarded-For", EnableTrustedProxyCheck: true, TrustedProxies: []string{"127.0.0.1"},
	})
	app.Use(handlers...)
	direct = listen(t, app)
	return direct, startNginx(t, direct)
}

// startNginx returns the address of a proxy that takes the apps in turn.
func startNginx(t *testing.T, urls ...string) (front string) {
	var servers string
	for _, url := range urls {
		servers += "server " + strings.TrimPrefix(url, "http://") + ";"
	}
	dir, front := t.TempDir(), testserver.FreeAddr(t)
	config := filepath.Join(dir, "nginx.conf")
	testserver.Must(t, os.WriteFile(config, fmt.Appendf(nil, nginxConfig, front, servers), 0o600))
	testserver.Start(t, exec.Command(testserver.Program(t, "nginx"), "-p", dir, "-c", config, "-e", "stderr"), front)
	return front
}

func TestNginxCachesNoRefusal(t *testing.T) {
	public := func(c *fiber.Ctx) error {
		c.Set("Cache-Control", "public, max-age=60")
		c.Set("X-Accel-Expires", "60")
		return c.Next()
	}
	_, front := behindNginx(t, public, limiter.New(limiter.Config{Max: 1}), ok)
	for i, step := range []struct {
		client, path string
		want         int
	}{{"127.0.0.2", "/a", 200}, {"127.0.0.2", "/a", 200}, {"127.0.0.2", "/b", 429}, {"127.0.0.3", "/b", 200}} { // the second is from the cache
		if got := fetch(t, dialFrom(step.client), "http://"+front+step.path).status; got != step.want {
			t.Errorf("step %d: got %d, want %d", i, got, step.want)
		}
	}
}

func TestForgingThroughNginxGainsNothing(t *testing.T) {
	direct, front := behindNginx(t, limiter.New(limiter.Config{Max: 2, Exempt: []string{"127.0.0.9"}}), ok)
	for _, client := range []string{"127.0.0.2", "127.0.0.3"} {
		wantAdmitted(t, dialFrom(client), 3, 2, "http://"+front)
		for _, forged := range []string{"192.0.2.1", "127.0.0.9", "192.0.2.4, 127.0.0.1", "junk,", ""} {
			for _, url := range []string{"http://" + front, direct} {
				if got := fetch(t, dialFrom(client), url, "X-Forwarded-For: "+forged, "X-Forwarded-For: "+forged).status; got != 429 {
					t.Errorf("%s forging %q at %s: got %d, want 429", client, forged, url, got)
				}
			}
		}
	}
	wantAdmitted(t, dialFrom("127.0.0.9"), 5, 5, "http://"+front)
}
