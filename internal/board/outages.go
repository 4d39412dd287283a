package board

import "fmt"

const (
	maxOutages = 20
	// sameOutage joins the reports of Prefork children, which do not all notice an
	// outage's end at once. It is in milliseconds.
	sameOutage = 1000
)

// outages is the latest outages, newest first.
type outages [maxOutages]outage

type outage struct {
	store      uint64 // see store.id; 0 for none
	began, end int64  // Unix milliseconds; end is 0 while it lasts
	cause      text
}

// last returns a store's newest outage, or nil.
func (list *outages) last(store uint64) *outage {
	for i := range list {
		if list[i].store == store {
			return &list[i]
		}
	}
	return nil
}

// beginOutage is called for each limiter on the store.
func (b *Board) beginOutage(t *tap, now int64, cause error) {
	id, m := b.storeOf(t), b.memory
	if id == 0 || !m.tryLock() {
		return
	}
	defer m.unlock()
	last := m.outages.last(id)
	if last != nil && (last.end == 0 || now-last.end < sameOutage) {
		last.end = 0
		return
	}
	copy(m.outages[1:], m.outages[:])
	m.outages[0] = outage{store: id, began: now}
	m.outages[0].cause.set(fmt.Sprint(cause))
}

func (b *Board) endOutage(t *tap, now int64) {
	id, m := b.storeOf(t), b.memory
	if id == 0 || !m.tryLock() {
		return
	}
	defer m.unlock()
	last := m.outages.last(id)
	if last != nil && last.end == 0 {
		last.end = now
	}
}
