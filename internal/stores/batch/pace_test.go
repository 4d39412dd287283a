package batch

import (
	"testing"
	"time"
)

func TestPace(t *testing.T) {
	const near = 100 * time.Microsecond
	for name, test := range map[string]struct {
		trips         []time.Duration
		silence       time.Duration
		most, waiting int
		want          int
	}{
		"near":                  {trips: []time.Duration{near}, most: 8, waiting: 1, want: 1},
		"near, many keys":       {trips: []time.Duration{near}, most: 8, waiting: manyEntries, want: 2},
		"one call at a time":    {trips: []time.Duration{near}, most: 1, waiting: manyEntries, want: 1},
		"a call is slow":        {trips: []time.Duration{near}, silence: 3 * time.Millisecond, most: 8, waiting: 1, want: 8},
		"far":                   {trips: []time.Duration{20 * time.Millisecond}, most: 8, waiting: 1, want: 8},
		"near after a slow one": {trips: []time.Duration{time.Second, near}, most: 8, waiting: 1, want: 1},
	} {
		p := pace{lastSend: time.Now()}
		for _, took := range test.trips {
			p.answeredAfter(took)
		}
		if got := p.calls(test.most, test.waiting, p.lastSend.Add(test.silence)); got != test.want {
			t.Errorf("%s: %d calls, want %d", name, got, test.want)
		}
	}
}
