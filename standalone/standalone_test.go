package standalone_test

import (
	"errors"
	"os/exec"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/standalone"
)

func TestItLinksNeitherFiberNorFasthttp(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	testserver.Must(t, err)
	if found := regexp.MustCompile(`gofiber/fiber\S*|fasthttp`).Find(out); found != nil || !strings.Contains(string(out), "internal/counting") {
		t.Errorf("it links %q, want internal/counting and neither Fiber nor fasthttp:\n%s", found, out)
	}
}

func TestItsConfigHasTheMiddlewaresNames(t *testing.T) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[standalone.Config]()) {
		if _, found := reflect.TypeFor[limiter.Config]().FieldByName(field.Name); !found {
			t.Errorf("the middleware's Config has no field %s, want the same names in both", field.Name)
		}
	}
}

func TestItSharesCountsAndBlocksWithTheMiddleware(t *testing.T) {
	redis := testserver.StartRedis(t)
	web, err := limiter.NewLimiter(limiter.Config{
		Name: "api", Max: 5, LimiterMiddleware: limiter.SlidingWindow{}, Secret: []byte("s"), KeyPrefix: "p:", Storage: testserver.Storage(t, redis.Addr),
	})
	testserver.Must(t, err)
	worker, err := standalone.New(standalone.Config{
		Name: " api ", Max: 5, LimiterMiddleware: standalone.SlidingWindow{}, Secret: []byte("s"), KeyPrefix: "p:", Storage: testserver.Storage(t, redis.Addr),
	})
	testserver.Must(t, err)
	_, err = worker.Reserve(t.Context(), standalone.UserKey(7), 3)
	testserver.Must(t, errors.Join(err, worker.Block(t.Context(), standalone.UserKey("7"), time.Hour)))
	if res, err := web.TakeKey(t.Context(), limiter.UserKey(7)); err != nil || !res.Blocked || res.Used != 3 {
		t.Errorf("got %+v, %v; want it blocked with 3 used", res, err)
	}
}

func TestABadConfigNamesItsField(t *testing.T) {
	for want, config := range map[string]standalone.Config{"Config.Name": {}, "Config.Window": {Name: "n", Window: "soon"}, "Config.Max": {Name: "n", Max: -1}} {
		if _, err := standalone.New(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}
