package board

const (
	maxLatest = 50
	// maxAlike is the rows that one key, or one address, can have. A client that
	// changes the other for each request then cannot fill the list.
	maxAlike = 5
)

// latest is the latest refusals, with repeats folded.
type latest struct {
	turn uint64
	rows [maxLatest]fold
}

// fold is the refusals of one subject at one address, and the last of them.
type fold struct {
	turn  uint64 // of the last one; 0 for an empty row
	count int64
	first int64 // Unix milliseconds
	refusal
}

func (l *latest) add(r *refusal) {
	row := l.rowFor(r)
	if !row.holds(r) || r.time-row.time > period.Milliseconds() {
		row.count, row.first = 0, r.time
	}
	l.turn++
	row.count++
	row.turn, row.refusal = l.turn, *r
}

func (f *fold) holds(r *refusal) bool {
	return f.turn != 0 && f.subject == r.subject && f.address == r.address
}

// rowFor returns the row that has r's like, or else the one to give up for it.
func (l *latest) rowFor(r *refusal) *fold {
	var oldest, oldestAlike *fold
	alike := 0
	for i := range l.rows {
		row := &l.rows[i]
		if row.holds(r) {
			return row
		}
		oldest = older(oldest, row)
		if row.turn != 0 && (row.key == r.key || row.address.valid && row.address == r.address) {
			oldestAlike = older(oldestAlike, row)
			alike++
		}
	}
	if alike >= maxAlike {
		return oldestAlike
	}
	return oldest
}

func older(a, b *fold) *fold {
	if a == nil || b.turn < a.turn {
		return b
	}
	return a
}
