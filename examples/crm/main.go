// Command crm is a small CRM API that shows the limiter at work.
//
// ADDR is where it listens, RATE_LIMIT_STORAGE is a backend.Open URL, and
// API_RATE_LIMIT and AUTH_RATE_LIMIT override two of its limits. Copies with
// the same Redis share their limits, their sessions and their dashboard.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/limiter/limiter/storage/backend"
)

const greeting = `The CRM is at %[1]s/ and its dashboard at %[1]s/limits

The fourth message to one organization's form gets a 429:

  for i in 1 2 3 4; do curl -si -d message=hello %[1]s/forms/acme; echo; done

Sign in, and the 61st call in ten seconds does:

  curl -s -c /tmp/crm.jar -d email=ada@example.com -d password=%[2]s %[1]s/api/auth/sign-in/email
  for i in $(seq 61); do curl -s -b /tmp/crm.jar -o /dev/null -w '%%{http_code} ' %[1]s/api/contacts; done

`

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	stopping, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	store, err := backend.Open(os.Getenv("RATE_LIMIT_STORAGE"))
	if err != nil {
		return fmt.Errorf("RATE_LIMIT_STORAGE: %w", err)
	}
	if store != nil {
		defer store.Close()
	}
	app, err := newApp(store)
	if err != nil {
		return err
	}
	ln, err := net.Listen("tcp", cmp.Or(os.Getenv("ADDR"), "127.0.0.1:3000"))
	if err != nil {
		return fmt.Errorf("%w; set ADDR to listen elsewhere", err)
	}
	fmt.Printf(greeting, "http://"+ln.Addr().String(), demoPassword)

	failed := make(chan error, 1)
	go func() { failed <- app.Listener(ln) }()
	select {
	case err := <-failed:
		return err
	case <-stopping.Done():
		return app.ShutdownWithTimeout(5 * time.Second)
	}
}
