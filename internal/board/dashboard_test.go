package board

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

func TestObservingAllocatesNothing(t *testing.T) {
	d := New()
	for _, outcome := range []limiter.Outcome{limiter.Admitted, limiter.Refused} {
		e := limiter.Decision{Limiter: "api", Outcome: outcome, Method: "GET", Path: "/"}
		if allocs := testing.AllocsPerRun(1000, func() { d.OnDecision(e) }); allocs != 0 {
			t.Errorf("%v: %v allocations", outcome, allocs)
		}
	}
}

func TestTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := New()
		l, err := limiter.NewLimiter(limiter.Config{Name: "jobs", Max: 30, Window: "1h", Observer: d})
		testserver.Must(t, err)
		burst := func() {
			var wg sync.WaitGroup
			for range 20 {
				wg.Go(func() { _, _ = l.TakeKey(t.Context(), limiter.CustomKey("k")) })
			}
			wg.Wait()
		}
		burst()
		time.Sleep(time.Minute)
		burst()
		s := d.snapshot()
		if want := (limiterRow{"jobs", "table", "ok", 30, 3_600_000, 30, 10, 0}); s.Limiters[0] != want ||
			s.Admitted[47] != 20 || s.Admitted[59] != 10 || s.Refused[59] != 10 || s.Clients[0].Refused != 10 || len(s.Latest) != 10 {
			t.Errorf("%+v", s)
		}
		time.Sleep(4 * time.Minute)
		if s := d.snapshot(); s.Limiters[0].Admitted != 10 {
			t.Errorf("five minutes after the first burst: %+v", s)
		}
		time.Sleep(time.Hour)
		if s := d.snapshot(); s.Limiters[0].Admitted+s.Limiters[0].Refused != 0 || len(s.Clients) != 0 {
			t.Errorf("an hour later: %+v", s)
		}

		for kind, want := range []string{"errors", "down", "ok"} {
			d.OnStorage(limiter.StorageEvent{Limiter: "jobs", Kind: limiter.StorageEventKind(kind), Err: errors.New("lost")})
			if got := d.snapshot().Limiters[0].Health; got != want {
				t.Errorf("health %q, want %q", got, want)
			}
		}
	})
}

func TestFloodIsBoundedAndHidesNoHeavyClient(t *testing.T) {
	d := New()
	heavy := limiter.Decision{Limiter: "heavy", Outcome: limiter.Refused, Client: netip.MustParseAddr("203.0.113.5"), Path: "/last"}
	for i := range 10_000 {
		d.OnDecision(limiter.Decision{Limiter: fmt.Sprint(i), Outcome: limiter.Refused, Path: strings.Repeat("p", 5000)})
		if i > 5000 && i%10 == 9 {
			d.OnDecision(heavy)
		}
	}
	s := d.snapshot()
	if len(s.Limiters) != maxLimiters || len(d.clients) != maxClients || len(s.Latest) != maxLatest || len(s.Latest[1].Path) != maxPath {
		t.Errorf("%d limiters, %d clients, %d refusals", len(s.Limiters), len(d.clients), len(s.Latest))
	}
	if s.Clients[0].Address != heavy.Client || s.Clients[0].Refused != 500 || s.Latest[0].Path != "/last" {
		t.Errorf("%+v, %+v", s.Clients[0], s.Latest[0])
	}
}
