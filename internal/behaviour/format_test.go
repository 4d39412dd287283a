package behaviour

import (
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

// What a release has stored must stay readable: the values in this file never change.
// They were worked out from the manual's description of each format.

const goldenKey = "rl1_rec_11d5c53b029fe904ba1807d42da7"

func TestStoredFormat(t *testing.T) {
	const blockOfASecond = "00001239da09e80a430000000000000000000000000000000000000000000000000000000000000000"
	for _, test := range []struct {
		limit limiter.Limit
		count string
	}{
		{limiter.Limit{Max: 5}, "8a636baf000000385bf609e80a4300000000389c8c41000000000000f03f0000000000000000000000000000000000000905808ece1c00000000"},
		{limiter.Limit{Max: 7, Window: time.Minute, Burst: 3}, "704a492804000000bfd909e80a43000000a044596041000000000000f03f0000000000000000000000000000000000000907808ece1c03000000"},
		{limiter.Limit{Max: 5, Period: limiter.Month}, "f01fdce20100000064c286fb0a43000000a5e87c8342000000000000f03f0000000000000000000000000000000000000b058080f5f9b74b00030000"},
		{limiter.Limit{Max: 5, InFlight: true}, "b7d0118a030000385bf609e80a4300000000389c8c41000000000000f03f0000000000000000000000000000000000000905808ece1c00000000"},
		{limiter.Limit{Max: 5, Name: "hourly", Window: time.Hour}, "653a3aec000000205c8e10e80a430000008074d2ea41000000000000f03f000000000000000000000000000000000000100580c8ceb40d00000000686f75726c79"},
		{limiter.Limit{Max: 5, Window: time.Second + 1}, "b979379e0000403139da09e80a4300000000508c2e41000000000000f03f0000000000000000000000000000000000000805a88c3d00000000"},
	} {
		synctest.Test(t, func(t *testing.T) { // at 2000-01-01
			store := &faulty{}
			l := mustLimiter(t, limiter.Config{Name: "api", Storage: store})
			hold, err := l.Reserve(t.Context(), clientKey, 1, test.limit)
			testserver.Must(t, err)
			equal(t, hex.EncodeToString(store.rows[goldenKey]), "0200"+test.count)
			testserver.Must(t, l.Block(t.Context(), clientKey, time.Second))
			equal(t, hex.EncodeToString(store.rows[goldenKey]), "0201"+blockOfASecond+test.count)
			testserver.Must(t, hold.Settle(t.Context(), 1))
		})
	}
}

func TestStoredFormatOfAQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		quota := limiter.Limit{Max: 1, Period: limiter.Month, Anchor: time.Date(1999, 12, 15, 0, 0, 0, 0, time.UTC), Soft: true}
		l := mustLimiter(t, limiter.Config{Name: "api", Storage: store, Thresholds: []int{100}, OnThreshold: func(limiter.Threshold) {}})
		testserver.Must(t, l.Grant(t.Context(), clientKey, 3, quota))
		_, err := l.Reserve(t.Context(), clientKey, 4, quota)
		testserver.Must(t, err)
		equal(t, hex.EncodeToString(store.rows[goldenKey]),
			"0200f01fdce201000000f9e7d6f00a43000000a5e87c83420000000000001040000054ff59dd0a430000000000000840640012018080f5f9b74b00038080aaffb3f5d60101")
	})
}

func TestAStoredKeyDependsOnNoLimit(t *testing.T) {
	for want, cfg := range map[string]limiter.Config{
		goldenKey:                              {LimiterMiddleware: limiter.SlidingWindow{}, Window: "1h"},
		"shop:" + goldenKey:                    {KeyPrefix: " shop: "},
		"rl1_rec_c27e656266c5527b0070ffc3d371": {Secret: []byte("secret")},
	} {
		store := &faulty{}
		cfg.Name, cfg.Storage = "api", store
		limited(cfg).send(get())
		equal(t, strings.Join(slices.Collect(maps.Keys(store.rows)), " "), want)
	}
}

func TestRedisStoresTheSameFormat(t *testing.T) {
	redis := testserver.StartRedis(t)
	limited(limiter.Config{Name: "api", Storage: testserver.Storage(t, redis.Addr)}).send(get())
	equal(t, strings.Join(redis.Keys(), " "), goldenKey)
	rows := map[string][]byte{goldenKey: []byte(redis.Do("get", goldenKey))}
	limited(limiter.Config{Name: "api", Max: 2, Storage: &faulty{rows: rows}}).expect(t, "200 429", get())
}

// In format 1, with times in milliseconds from the start of the fake clock.
const (
	oldKey, oldGuard = "rl1_a1fa0084bf682ebbdc111644f0c26e0e", "rl1_0a4d5932718dce9681484f0232ee649d"
	oldStart, oldDay = 946_684_800_000, 86_400_000
	oldBlock         = 1<<52 + oldStart
)

func oldValue(end, count, previous int64) []byte {
	value, _ := hex.DecodeString(fmt.Sprintf("01%016x%016x%016x", oldStart+end, count, previous))
	return value
}

func TestFormatOneIsFoundForEachKindOfKey(t *testing.T) {
	for _, test := range []struct {
		cfg     limiter.Config
		request request
		key     string
	}{
		{limiter.Config{}, get(), oldKey},
		{limiter.Config{KeyPrefix: " shop: "}, get(), "shop:" + oldKey},
		{limiter.Config{Secret: []byte("secret")}, from("2001:db8::1"), "rl1_e3565a03ea7c65321da32e78c705722d"},
		{limiter.Config{LimiterMiddleware: limiter.SlidingWindow{}, Key: limiter.BySession()}, get(betterAuth + "token.sig"), "rl1_8bc48fd924cae6f00f08f3d31bff388a"},
		{limiter.Config{Key: limiter.Join(
			limiter.ByUser("id"), limiter.ByOrganizationIP("id"), limiter.ByHeader("K"), limiter.ByParam("p"), byQuery("q"),
		)}, at("GET /x?q=y", "K: z"), "rl1_caba05640fafc6a73ebb519771a75cd2"},
	} {
		synctest.Test(t, func(t *testing.T) {
			test.cfg.Name, test.cfg.Storage = "api", &faulty{rows: map[string][]byte{test.key: oldValue(20_000, 3, 0)}}
			app := fiber.New(fiber.Config{AppName: "crm"})
			app.Get("/:p?", func(c *fiber.Ctx) error { c.Locals("id", 7); return c.Next() }, limiter.New(test.cfg), ok)
			equal(t, limitHeaders(serve(app).send(test.request)), "Limit: 5 | Remaining: 1 | Reset: 20")
		})
	}
}

func TestFormatOneIsAdoptedOnceForEachKindOfLimit(t *testing.T) {
	for _, test := range []struct {
		limit limiter.Limit
		key   string
		value []byte
		reset time.Duration
	}{
		{limiter.Limit{Max: 6, Window: time.Minute, Burst: 5}, "rl1_ad484bcc6da825d634a6005d54e44133", oldValue(30_000, 4, 0), 30 * time.Second},
		{limiter.Limit{Max: 5, Period: limiter.Month}, "rl1_d02f512808a8b696b78a710b40dfd4a0", oldValue(31*oldDay, 3, 0), 31 * 24 * time.Hour},
		{limiter.Limit{Max: 5, InFlight: true}, "rl1_469ace7b41f2214d1c254d547a78fd2c", oldValue(60_000, 1, 2), time.Second},
		{limiter.Limit{Max: 5, Name: "hourly", Window: time.Hour}, "rl1_c5ab455d271091f1b70c1a2ec2da91d6", oldValue(600_000, 3, 0), 10 * time.Minute},
		{limiter.Limit{Max: 5, Window: time.Second + 1}, "rl1_aa533f52b5e609bab2e13333051f2f4c", oldValue(1001, 3, 0), 1001 * time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			store := &faulty{rows: map[string][]byte{test.key: test.value}}
			instance := func() *limiter.Limiter { return mustLimiter(t, limiter.Config{Name: "api", Storage: store}) }
			for range 3 {
				if res, err := instance().PeekKey(t.Context(), clientKey, test.limit); err != nil || res.Used != 3 || res.Reset != test.reset {
					t.Errorf("%+v: got %+v, %v; want 3 used for %v", test.limit, res, err, test.reset)
				}
			}
			for _, seenBefore := range []bool{true, false} { // by an instance that does not know the limit
				if !seenBefore {
					delete(store.rows, goldenKey)
				}
				_, err := instance().ResetKey(t.Context(), clientKey)
				testserver.Must(t, err)
				time.Sleep(time.Millisecond)
				res, _ := instance().PeekKey(t.Context(), clientKey, test.limit)
				equal(t, res.Used, 0)
			}
		})
	}
}

func TestFormatOneBlocksAndLockoutsGoOn(t *testing.T) {
	const hour = 3_600_000
	for name, rows := range map[string]map[string][]byte{
		"in a plain limiter's count": {oldKey: oldValue(hour, 0, oldBlock+hour)},
		"in a guard":                 {oldGuard: oldValue(hour, 0, oldBlock+hour)},
		"a lockout":                  {oldGuard: oldValue(hour+oldDay, 1, oldBlock+hour)},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg := limiter.Config{Name: "api", Max: 1, Lockout: []time.Duration{time.Hour, 2 * time.Hour}, Storage: &faulty{rows: maps.Clone(rows)}}
			equal(t, name+retryAfter(limited(cfg), get()), name+"3600")
			testserver.Must(t, mustLimiter(t, cfg).Unblock(t.Context(), clientKey))
			limited(cfg).expect(t, "200", get())

			cfg.Storage = &faulty{rows: rows}
			time.Sleep(time.Hour)
			limited(cfg).expect(t, "200", get())
			equal(t, name+retryAfter(limited(cfg), get()), name+map[bool]string{true: "7200", false: "3600"}[name == "a lockout"])
		})
	}
}

func TestLookingBackEndsWithTheOldKeys(t *testing.T) {
	for _, hasOldKeys := range []bool{false, true} {
		redis := testserver.StartRedis(t)
		if hasOldKeys {
			redis.Do("set", oldKey, "anything")
		}
		s := limited(limiter.Config{Name: "api", Key: limiter.ByHeader("K"), Storage: testserver.Storage(t, redis.Addr)})
		s.send(get("K: first"))
		testserver.Eventually(t, patient, "the search", func() bool { return strings.Contains(redis.Do("info", "commandstats"), "cmdstat_scan") })
		keys, want := 0, map[bool]int{false: 1, true: 2}[hasOldKeys]
		testserver.Eventually(t, patient, fmt.Sprint("a new key to take ", want, " calls"), func() bool {
			keys++
			before := redis.ScriptCalls()
			s.send(get(fmt.Sprint("K: ", keys)))
			return redis.ScriptCalls()-before == want && keys > 5
		})
	}
}
