package board

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/board/fleet"
	"github.com/limiter/limiter/internal/board/traffic"
	"github.com/limiter/limiter/internal/keyhash"
)

func refusalFor(key string, address netip.Addr) core.Decision {
	return core.Decision{
		Time: time.Now(), Limiter: "api", Backend: "table", Outcome: core.Refused, Client: address, Method: "GET", Path: "/" + key,
		Key: core.KeyHash(keyhash.Sum([]byte(key))), Result: core.Result{Limit: 5, Window: time.Minute},
	}
}

func numbered(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}) }

func TestHeavyKeyOutlastsManyLightOnes(t *testing.T) {
	const light, heavy = 10_000, 499
	// Each order says how many of the heavy key's refusals come before light key i.
	for name, order := range map[string]struct {
		before func(i int) int
		least  int64
	}{
		"first":       {func(int) int { return heavy }, heavy},
		"spread":      {func(i int) int { return i * heavy / light }, heavy},
		"in the half": {func(i int) int { return max(2*i-light, 0) * heavy / light }, heavy - 20},
	} {
		b, sent := New(nil, nil, false), 0
		for i := range light + 1 {
			for ; sent < order.before(i); sent++ {
				b.OnDecision(refusalFor("heavy", numbered(0)))
			}
			for range 4 {
				b.OnDecision(refusalFor(fmt.Sprint(i), numbered(i+1)))
			}
		}
		top := b.snapshot().Keys[0]
		if top.Sources[0].Address != "10.0.0.0" || top.Refusals < order.least || top.Refusals > heavy {
			t.Errorf("%s: %+v", name, top)
		}
	}
}

func TestEveryCountIsForFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(nil, nil, false)
		want := func(n int64) {
			t.Helper()
			s := b.snapshot()
			got := [4]int64{s.Limiters[0].Refused}
			for _, refused := range s.Refused {
				got[1] += refused
			}
			for _, key := range s.Keys {
				got[2], got[3] = key.Refusals, key.Sources[0].Refusals
			}
			if got != [4]int64{n, n, n, n} {
				t.Errorf("limiter, chart, key and address have %v, want %d", got, n)
			}
		}
		for range 12 {
			time.Sleep(time.Minute)
			b.OnDecision(refusalFor("steady", numbered(1)))
		}
		want(5)
		time.Sleep(3 * time.Minute)
		want(2)
		time.Sleep(time.Hour)
		want(0)
		time.Sleep(23 * time.Hour)
		if old := b.snapshot().Refusals; len(old) > 0 {
			t.Errorf("after a day the latest refusals are %v, want none", old)
		}
	})
}

func TestRequestStoppedInTheNextStepIsNotAdmitted(t *testing.T) {
	var s traffic.Series
	s.Add(0, 1000, traffic.Column(core.Admitted))
	s.Add(1, 1001, traffic.Overruled)
	if got := s.FinallyAdmitted(1001); got != (fleet.Bars{}) {
		t.Errorf("admitted %v, want none", got)
	}
}

func TestOneClientCannotFillTheLatest(t *testing.T) {
	b := New(nil, nil, false)
	b.OnDecision(refusalFor("quiet", numbered(1)))
	for i := range 200 {
		b.OnDecision(refusalFor("repeats", numbered(2)))
		b.OnDecision(refusalFor(fmt.Sprint("invented", i), numbered(3)))
		b.OnDecision(refusalFor("roams", numbered(100+i)))
	}
	rows := map[string]int64{}
	latest := b.snapshot().Refusals
	for _, row := range latest {
		rows[row.Request] = row.Count
	}
	if len(latest) != 12 || rows["GET /quiet"] != 1 || rows["GET /repeats"] != 200 {
		t.Errorf("%d rows: %v", len(latest), rows)
	}
}

func TestFloodIsBounded(t *testing.T) {
	b := New(nil, nil, false)
	for i := range 2000 {
		e := refusalFor(fmt.Sprint(i), numbered(i))
		e.Limiter, e.Path = fmt.Sprint(i), "/"+strings.Repeat("é", 2500)
		b.OnDecision(e)
	}
	s := b.snapshot()
	if len(s.Limiters) != maxLimiters || len(s.Keys) != shownKeys || len(s.Refusals) != fleet.MostLatest {
		t.Errorf("%d limiters, %d keys, %d refusals", len(s.Limiters), len(s.Keys), len(s.Refusals))
	}
	if !s.AtLeast {
		t.Error("the counts are given as exact, though refusals were left out")
	}
	if cut := s.Refusals[0].Request; !utf8.ValidString(cut) || !strings.HasSuffix(cut, "é…") || len(cut) > 200+len("…") {
		t.Errorf("%q", cut)
	}
}
