package clock

import "testing"

func TestTheClockFollowsTheWallClock(t *testing.T) {
	const second, hour = 1_000_000, 3600 * 1_000_000
	var f follower
	steady, step := int64(1000*hour), int64(0)
	after := func(d int64) int64 {
		steady += d
		f.follow(steady, steady+step)
		return steady + f.offset.Load()
	}
	start := after(0)
	step = hour
	if got := after(second) - start; got != hour+second {
		t.Errorf("a step of an hour forward moved it by %d, want that hour and the second that passed", got)
	}
	start, step = after(0), 0
	if got := after(10*second) - start; got != 5*second {
		t.Errorf("in the ten seconds after a step back it moved by %d, want five seconds", got)
	}
	if got := after(2 * hour); got != steady {
		t.Errorf("two hours later it is %d ahead, want 0", got-steady)
	}
}
