package e2e

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/e2e/testdata/plans"
	"github.com/limiter/limiter/internal/testserver"
)

// runRelease runs a program from testdata, with the library as it was at a commit.
func runRelease(t *testing.T, commit, program string, args ...string) {
	dir := t.TempDir()
	here := shell{T: t, dir: "."}
	here.run("git", "-C", "..", "archive", "--output", filepath.Join(dir, "source.tar"), commit)
	here.run("tar", "-x", "-f", filepath.Join(dir, "source.tar"), "-C", dir)
	modfile := filepath.Join(dir, "e2e.mod")
	here.run("cp", "go.mod", modfile)
	here.run("cp", "go.sum", filepath.Join(dir, "e2e.sum"))
	here.run("go", "mod", "edit", "-replace", modulePath+"="+dir, modfile)
	here.run("go", append([]string{"run", "-mod=mod", "-modfile", modfile, program}, args...)...)
}

func TestReleasedCountsGoOn(t *testing.T) {
	t.Parallel()
	redis, file := testserver.StartRedis(t), filepath.Join(t.TempDir(), "limits.db")
	_, postgres := testserver.StartPostgres(t)
	runRelease(t, "7d8c33e", "./testdata/first", redis.Addr, file)
	runRelease(t, "19047b3", "./testdata/second", redis.Addr, file, postgres)

	for _, kinds := range [][]store{{{"redis v1", redis.Addr}, {"rueidis", redis.Addr}}, {{"sqlite3", file}}, {{"bare postgres", postgres}}} {
		var clients [3]limiter.Config
		for i := range clients {
			clients[i] = kinds[i%len(kinds)].open(t)
		}
		open := func(t *testing.T, name string, cfg limiter.Config) (instances []*limiter.Limiter) {
			for _, client := range clients {
				cfg.Name, cfg.Storage, cfg.Counter, cfg.StorageTimeout = name, client.Storage, client.Counter, patient
				l, err := limiter.NewLimiter(cfg)
				testserver.Must(t, err)
				instances = append(instances, l)
			}
			return instances
		}
		for name, cfg := range plans.All {
			t.Run(kinds[0].kind+"/"+name, func(t *testing.T) { goesOn(t, open(t, name, cfg), cfg.Lockout != nil) })
		}
		if clients[0].Storage != nil { // the first release had no sqldb
			wantTwoMore(t, open(t, "first fixed", limiter.Config{Max: 5, Window: "1h"}))
			wantTwoMore(t, open(t, "first sliding", limiter.Config{Max: 5, Window: "1h", LimiterMiddleware: limiter.SlidingWindow{}}))
		}
	}
}

// wantTwoMore has the instances race to adopt a count of three.
func wantTwoMore(t *testing.T, instances []*limiter.Limiter) {
	t.Helper()
	holds := make(chan limiter.Hold)
	for i := range 30 {
		go func() {
			hold, _ := instances[i%len(instances)].Reserve(t.Context(), limiter.CustomKey("k"), 1)
			holds <- hold
		}()
	}
	admitted := 0
	for range 30 {
		if (<-holds).Allowed {
			admitted++
		}
	}
	if admitted != 2 {
		t.Errorf("%d more were admitted, want 2", admitted)
	}
}

func goesOn(t *testing.T, instances []*limiter.Limiter, locksOut bool) {
	wantTwoMore(t, instances)
	_, err := instances[0].ResetKey(t.Context(), limiter.CustomKey("reset"))
	testserver.Must(t, err)
	testserver.Must(t, instances[0].Unblock(t.Context(), limiter.CustomKey("unblocked")))
	for key, want := range map[string]limiter.Result{
		"reset": {}, "unblocked": {Used: 3}, "blocked": {Used: 3, Blocked: true}, "spent": {Used: 5, Blocked: locksOut},
	} {
		for _, l := range instances {
			results, err := l.Inspect(t.Context(), limiter.CustomKey(key))
			testserver.Must(t, err)
			for _, got := range results {
				if got.Used != want.Used || got.Blocked != want.Blocked || got.Blocked && got.Reset < 5*time.Minute {
					t.Errorf("%s: got %+v, want %d used and blocked %v", key, got, want.Used, want.Blocked)
				}
			}
		}
	}
}
