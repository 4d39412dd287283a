package main

import (
	"testing"

	"github.com/gofiber/fiber/v2"
)

// BenchmarkKey times each key function by itself.
func BenchmarkKey(b *testing.B) {
	for _, k := range keyFuncs {
		b.Run(k.name, func(b *testing.B) {
			b.ReportAllocs()
			keyLoad.newCaller().send(onV2(us, fiber.Config{}, signIn, func(c *fiber.Ctx) error {
				buf := make([]byte, 0, 256)
				for b.Loop() {
					if _, ok := k.key.AppendKey(c, buf); !ok {
						b.Fatal("no key")
					}
				}
				return nil
			}).handler, 0)
		})
	}
}

// BenchmarkRequest times one whole request through app.Handler().
func BenchmarkRequest(b *testing.B) {
	for _, c := range append(withOurs(config{}, memoryPeers(plenty)), onV2("none", fiber.Config{}, next)) {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			caller := load{}.newCaller()
			for b.Loop() {
				caller.send(c.handler, 0)
			}
		})
	}
}

// A peer that did less than the job would make the comparison meaningless.
func TestContendersDoTheSameJob(t *testing.T) {
	for _, c := range withOurs(config{Max: 2}, memoryPeers(2)) {
		caller := load{}.newCaller()
		for i, want := range []int{200, 200, 429, 200} {
			if got := caller.send(c.handler, uint32(i/3)); got != want || want == 200 && caller.ctx.Response.Header.Len() < 3 {
				t.Errorf("%s, request %d: want %d, got\n%s", c.name, i, want, &caller.ctx.Response.Header)
			}
		}
	}
}
