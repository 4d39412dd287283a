package redisstore

import (
	"context"
	"math"
	"sync/atomic"
	"time"
)

const (
	clusterSlots = 16384
	slotsLife    = 2 * time.Second
)

// slotMap says which master of a cluster holds a key. rueidis routes calls by
// itself but keeps its map private, and we need one to give each master its own
// batches. A map that is missing or stale only puts keys in another's batch.
type slotMap struct {
	masters  atomic.Pointer[[]slotRange]
	nextRead atomic.Int64 // Unix milliseconds
}

type slotRange struct {
	first, last int64
	master      string
}

func (m *slotMap) masterOf(key string) string {
	ranges := m.masters.Load()
	if ranges == nil {
		return ""
	}
	slot := slotOf(key)
	for _, r := range *ranges {
		if r.first <= slot && slot <= r.last {
			return r.master
		}
	}
	return ""
}

// slotOf is the cluster's CRC16. Our keys have no hash tag.
func slotOf(key string) int64 {
	var crc uint16
	for i := range len(key) {
		crc = crc<<8 ^ crcTable[byte(crc>>8)^key[i]]
	}
	return int64(crc % clusterSlots)
}

var crcTable = func() (table [256]uint16) {
	for i := range table {
		crc := uint16(i) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*0x1021
		}
		table[i] = crc
	}
	return table
}()

// refreshIfDue calls read, for the reply to CLUSTER SLOTS, in the background.
func (m *slotMap) refreshIfDue(read func(context.Context) (any, error)) {
	due := m.nextRead.Load()
	if time.Now().UnixMilli() < due || !m.nextRead.CompareAndSwap(due, math.MaxInt64) {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), slotsLife)
		defer cancel()
		if reply, err := read(ctx); err == nil {
			ranges := parseSlots(reply)
			m.masters.Store(&ranges)
		}
		m.nextRead.Store(time.Now().Add(slotsLife).UnixMilli())
	}()
}

// parseSlots reads items of the form [first, last, [host, port, id], replicas...].
func parseSlots(reply any) (ranges []slotRange) {
	items, _ := reply.([]any)
	for _, item := range items {
		fields, _ := item.([]any)
		if len(fields) < 3 {
			continue
		}
		var r slotRange
		r.first, _ = fields[0].(int64)
		r.last, _ = fields[1].(int64)
		if master, _ := fields[2].([]any); len(master) >= 3 {
			r.master, _ = master[2].(string)
		}
		ranges = append(ranges, r)
	}
	return ranges
}
