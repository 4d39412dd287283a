package storage

import (
	"encoding/json"
	"testing"

	"github.com/limiter/limiter/core"
)

const t0 = 1_800_000_000 * second

func FuzzStoredValue(f *testing.F) {
	for algorithm := range uint8(Unlimited) {
		for _, c := range []Count{{Time: t0 + 500, Span: 60 * second, Used: 2, previous: 7}, {Time: MaxCount, Span: MaxCount, Used: MaxCount, previous: MaxCount}} {
			c.Algorithm = Algorithm(algorithm)
			record := Record{Counts: []Count{c}, Penalty: Penalty{LockedUntil: t0 - 5, Lockouts: MaxCount}}
			f.Add(record.Bytes(), algorithm, int64(5), int64(1))
			f.Add(record.Bytes(), algorithm+5*uint8(Adjust), int64(MaxCount), int64(3))
		}
	}
	f.Add([]byte("\x83\xa8currHits\x01"), uint8(3), int64(1), int64(1))
	f.Fuzz(func(t *testing.T, stored []byte, shape uint8, most, cost int64) {
		var record Record
		if record.Decode(StateOf(stored)) != nil || most < 1 || cost < 0 {
			return
		}
		limit := Limit{Algorithm: Algorithm(shape % 5), Max: most, Burst: most, Window: 60 * second, Period: core.Day}
		op := Op{Kind: Kind(shape / 5 % 8), At: t0, Cost: cost, Limits: []Limit{limit}, Lockout: []int64{second}}
		op.Changes = []Change{{Limit: &limit, Amount: cost - 2, Mark: Mark{Time: t0 + 500}}}
		next, res := Apply(StateOf(stored), op)
		if u := res.Usages[0]; record.Decode(next) != nil || u.Remaining < 0 || u.Remaining > most || !u.Fits && u.Wait < 1 {
			t.Fatalf("%x and %+v gave %x and %+v; want a record that decodes, Remaining within the limit, and a wait with each refusal", stored, op, next.Bytes(), res)
		}
	})
}

func TestAStateAsJSON(t *testing.T) {
	state, _ := Apply(State{}, Op{At: t0, Cost: 1, Limits: []Limit{{Max: 5, Window: second}}})
	text, err := json.Marshal(state)
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]State{string(text): state, `{"End":9,"Count":2,"Previous":1}`: FormatOne(9, 2, 1)} {
		var got State
		if err := json.Unmarshal([]byte(text), &got); err != nil || got != want {
			t.Errorf("%s gave %x, %v; want %x", text, got.Bytes(), err, want.Bytes())
		}
	}
}
