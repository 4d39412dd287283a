package storagetest

import "github.com/limiter/limiter/storage"

// A model is one kind of limit in its plainest form. It shares nothing with storage.Apply.
type model interface {
	// left returns what can be taken at now.
	left(now int64) int64
	// add uses cost, and returns what a refund of it must name.
	add(now, cost int64) (charged int64)
	refund(now, cost, charged int64)
	// skipTo is told the end of a block, from which the limit goes on.
	skipTo(until int64)
}

func modelOf(op storage.Op) model {
	if op.Burst > 0 {
		return &bucketModel{Op: op}
	}
	return &windowModel{Op: op, used: map[int64]int64{}}
}

// windowModel keeps a count for each window. A calendar's windows end at multiples of Window.
type windowModel struct {
	storage.Op
	used map[int64]int64 // by the window's end
	end  int64           // of the last window that was written to
}

// view returns the end of the window that holds now, and what counts then.
func (m *windowModel) view(now int64) (end, used int64) {
	switch {
	case now < m.end:
		end = m.end
	case (m.Sliding || m.InFlight) && now < m.end+m.Window && m.used[m.end] > 0:
		end = m.end + m.Window
	case m.Ends != 0:
		return endOfPeriod(now, m.Window), 0
	default:
		return now + m.Window, 0
	}
	switch before := m.used[end-m.Window]; {
	case m.InFlight:
		used = before
	case m.Sliding:
		used = before * (end - now) / m.Window
	}
	return end, used + m.used[end]
}

func endOfPeriod(now, length int64) int64 { return (now/length + 1) * length }

func (m *windowModel) left(now int64) int64 {
	_, used := m.view(now)
	return max(m.Max-used, 0)
}

func (m *windowModel) add(now, cost int64) int64 {
	end, _ := m.view(now)
	if end != m.end && (end != m.end+m.Window || m.used[m.end] == 0) {
		clear(m.used) // it does not follow on from the last
	}
	m.end = end
	m.used[end] += cost
	return end
}

func (m *windowModel) refund(now, cost, charged int64) {
	end, _ := m.view(now)
	inView := charged == end || (m.Sliding || m.InFlight) && charged == end-m.Window
	if inView && m.used[charged] > 0 {
		m.end = end
		m.used[charged] = max(m.used[charged]-cost, 0)
	}
}

func (m *windowModel) skipTo(until int64) {
	end, used := m.view(until)
	if used == 0 {
		end = until
	}
	m.end, m.used = end, map[int64]int64{end: used}
}

// bucketModel keeps what is missing from the bucket, in parts of which a token has Window.
type bucketModel struct {
	storage.Op
	missing, at int64
}

func (m *bucketModel) missingAt(now int64) int64 { return max(m.missing-(now-m.at)*m.Max, 0) }

func (m *bucketModel) left(now int64) int64 {
	return max(m.Burst*m.Window-m.missingAt(now), 0) / m.Window
}

func (m *bucketModel) fullAt() int64 { return m.at + (m.missing+m.Max-1)/m.Max }

func (m *bucketModel) add(now, cost int64) int64 {
	m.missing, m.at = m.missingAt(now)+cost*m.Window, now
	return m.fullAt()
}

func (m *bucketModel) refund(now, cost, charged int64) {
	notYetRefilled := max(charged-now, 0) * m.Max
	m.missing, m.at = max(m.missingAt(now)-min(cost*m.Window, notYetRefilled), 0), now
}

func (m *bucketModel) skipTo(until int64) {
	m.missing, m.at = max(m.fullAt()-until, 0)*m.Max, until
}
