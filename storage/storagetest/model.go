package storagetest

import "github.com/limiter/limiter/storage"

// A model is one kind of limit in its plainest form. It shares nothing with storage.Apply.
type model interface {
	// left returns what can be taken at now.
	left(now int64) int64
	// add uses cost, and returns how to give it back.
	add(now, cost int64) (refund func(now int64))
}

func modelOf(limit storage.Limit) model {
	if limit.Algorithm == storage.Bucket {
		return &bucketModel{Limit: limit}
	}
	return &windowModel{Limit: limit, used: map[int64]int64{}}
}

// windowModel keeps a count for each window. Its calendar has only days.
type windowModel struct {
	storage.Limit
	used map[int64]int64 // by the window's end
	end  int64           // of the last window that was written to
}

func (m *windowModel) lingers() bool {
	return m.Algorithm == storage.Sliding || m.Algorithm == storage.InFlight
}

// view returns the end of the window that holds now, and what counts then.
func (m *windowModel) view(now int64) (end, used int64) {
	switch {
	case now < m.end:
		end = m.end
	case m.lingers() && now < m.end+m.Window && m.used[m.end] > 0:
		end = m.end + m.Window
	case m.Algorithm == storage.Calendar:
		return (now/m.Window + 1) * m.Window, 0
	default:
		return now + m.Window, 0
	}
	switch before := m.used[end-m.Window]; m.Algorithm {
	case storage.InFlight:
		used = before
	case storage.Sliding:
		used = before * (end - now) / m.Window
	}
	return end, used + m.used[end]
}

func (m *windowModel) left(now int64) int64 {
	_, used := m.view(now)
	return max(m.Max-used, 0)
}

func (m *windowModel) add(now, cost int64) func(int64) {
	charged, _ := m.view(now)
	if charged != m.end && (charged != m.end+m.Window || m.used[m.end] == 0) {
		clear(m.used) // it does not follow on from the last
	}
	m.end = charged
	m.used[charged] += cost
	return func(now int64) {
		end, _ := m.view(now)
		if (charged == end || m.lingers() && charged == end-m.Window) && m.used[charged] > 0 {
			m.end = end
			m.used[charged] = max(m.used[charged]-cost, 0)
		}
	}
}

// bucketModel counts in whole parts, of which a token has Window and Max come back each microsecond.
type bucketModel struct {
	storage.Limit
	missing, at, returned int64
}

func (m *bucketModel) missingAt(now int64) int64 { return max(m.missing-(now-m.at)*m.Max, 0) }

func (m *bucketModel) left(now int64) int64 {
	return max(m.Burst*m.Window-m.missingAt(now), 0) / m.Window
}

func (m *bucketModel) add(now, cost int64) func(int64) {
	m.missing, m.at = m.missingAt(now)+cost*m.Window, now
	then := *m
	return func(now int64) {
		notRefilled := max(cost*m.Window, then.missing-(m.returned-then.returned)) - (now-then.at)*m.Max
		back := max(min(cost*m.Window, notRefilled, m.missingAt(now)), 0)
		m.missing, m.at, m.returned = m.missingAt(now)-back, now, m.returned+back
	}
}
