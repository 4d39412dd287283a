package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

const nginxConfig = `daemon off; master_process off; pid nginx.pid; events {}
http {
	access_log off;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	server {
		listen %s;
		location / {
			proxy_pass %s;
			proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
		}
	}
}`

func TestForgingThroughNginxGainsNothing(t *testing.T) {
	app := fiber.New(fiber.Config{
		DisableStartupMessage: true, ProxyHeader: "X-Forwarded-For", EnableTrustedProxyCheck: true, TrustedProxies: []string{"127.0.0.1"},
	})
	app.Use(limiter.New(limiter.Config{Max: 2, Exempt: []string{"127.0.0.9"}}), ok)
	direct, dir, front := listen(t, app), t.TempDir(), testserver.FreeAddr(t)
	config := filepath.Join(dir, "nginx.conf")
	testserver.Must(t, os.WriteFile(config, fmt.Appendf(nil, nginxConfig, front, direct), 0o600))
	testserver.Start(t, exec.Command(testserver.Program(t, "nginx"), "-p", dir, "-c", config, "-e", "stderr"), front)

	for _, client := range []string{"127.0.0.2", "127.0.0.3"} {
		wantAdmitted(t, dialFrom(client), 3, 2, "http://"+front)
		for _, forged := range []string{"192.0.2.1", "127.0.0.9", "192.0.2.4, 127.0.0.1", "junk,", ""} {
			for _, url := range []string{"http://" + front, direct} {
				if got := fetch(t, dialFrom(client), url, "X-Forwarded-For: "+forged, "X-Forwarded-For: "+forged).status; got != 429 {
					t.Errorf("%s forging %q at %s: got %d", client, forged, url, got)
				}
			}
		}
	}
	wantAdmitted(t, dialFrom("127.0.0.9"), 5, 5, "http://"+front)
}
