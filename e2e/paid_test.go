package e2e

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/redis/go-redis/v9"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

// testPaidAPI has three instances nest a user's limit in an organization's quota. open gives a Config its store.
func testPaidAPI(t *testing.T, open func() limiter.Config) {
	quota := limiter.Limit{Max: 30, Period: limiter.Year, Anchor: time.Now().Add(-time.Hour)}
	name, acme := freshKey(), limiter.CustomKey("acme")
	told := make(chan int, 100)
	var orgs []*limiter.Limiter
	var urls []string
	for range 3 {
		user := open()
		user.StorageTimeout = patient
		org := user
		user.Name, user.Max, user.Window, user.Key = name+" user", 20, "1h", limiter.ByParam("user")
		org.Name, org.Limits, org.KeyGenerator = name+" org", []limiter.Limit{quota}, func(*fiber.Ctx) string { return "acme" }
		org.Thresholds, org.OnThreshold = []int{50, 100}, func(passed limiter.Threshold) { told <- passed.Percent }
		orgs = append(orgs, newLimiter(t, org))
		app := fiber.New(fiber.Config{DisableStartupMessage: true})
		app.Get("/:user", limiter.All(orgs[len(orgs)-1], newLimiter(t, user)), ok)
		urls = append(urls, listen(t, app))
	}
	as := func(user string) []string {
		return []string{urls[0] + "/" + user, urls[1] + "/" + user, urls[2] + "/" + user}
	}
	testserver.Must(t, orgs[0].Grant(t.Context(), acme, 10, quota))

	var wg sync.WaitGroup
	wg.Go(func() { wantAdmitted(t, keepAlive, 200, 20, as("floods")...) })
	wg.Go(func() { wantAdmitted(t, keepAlive, 15, 15, as("colleague")...) })
	wg.Wait()
	wantAdmitted(t, keepAlive, 20, 5, as("late")...)

	for _, org := range orgs {
		testserver.Must(t, org.Shutdown(t.Context()))
	}
	close(told)
	var percents []int
	for percent := range told {
		percents = append(percents, percent)
	}
	res, err := orgs[1].PeekKey(t.Context(), acme)
	if slices.Sort(percents); err != nil || res.Used != 40 || !slices.Equal(percents, []int{50, 100}) {
		t.Errorf("got %+v, %v and the thresholds %v; want 40 used, and 50 and 100 once each", res, err, percents)
	}
}

func TestAPaidAPIOnGoRedis(t *testing.T) {
	t.Parallel()
	_, cluster := testserver.StartCluster(t, 3)
	one := testserver.StartRedis(t).Addr
	_, clusterOfOne := testserver.StartCluster(t, 1)
	for name, client := range map[string]func() redis.UniversalClient{
		"One":                   func() redis.UniversalClient { return redis.NewClient(&redis.Options{Addr: one}) },
		"Cluster":               func() redis.UniversalClient { return redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster}) },
		"PlainClientOnACluster": func() redis.UniversalClient { return redis.NewClient(&redis.Options{Addr: clusterOfOne[0]}) },
	} {
		t.Run(name, func(t *testing.T) {
			testPaidAPI(t, func() limiter.Config { return limiter.Config{Storage: testserver.StorageOf(t, client())} })
		})
	}
}

// prepays wants three instances that prepay to admit the limit, and no more.
func (s store) prepays(t *testing.T) {
	const limit = 100_000
	name, key := freshKey(), limiter.CustomKey("busy")
	var instances []*limiter.Limiter
	for range 3 {
		cfg := s.open(t)
		cfg.Name, cfg.Max, cfg.Prepay, cfg.StorageTimeout = name, limit, true, patient
		instances = append(instances, newLimiter(t, cfg))
	}
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for i := range 30 {
		wg.Go(func() {
			for hold, _ := instances[i%3].Reserve(t.Context(), key, 20); hold.Allowed; hold, _ = instances[i%3].Reserve(t.Context(), key, 20) {
				admitted.Add(20)
			}
		})
	}
	wg.Wait()
	for _, l := range instances {
		testserver.Must(t, l.Shutdown(t.Context()))
	}
	if res, err := instances[0].PeekKey(t.Context(), key); err != nil || int64(res.Used) != admitted.Load() || res.Used > limit || res.Used < limit*99/100 {
		t.Fatalf("admitted %d of %d, and the store has %+v, %v", admitted.Load(), limit, res, err)
	}
}
