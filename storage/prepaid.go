package storage

// prepaidID is part of the stored format.
const prepaidID = 0x70726570

// PrepaidLimit returns the limit that counts the units which instances have taken in
// advance. They are counted like slots, so those of an instance that dies lapse.
func PrepaidLimit(most int64) Limit {
	return Limit{ID: prepaidID, Algorithm: InFlight, Max: most, Window: second, Name: "prepaid"}
}

// IsPrepaid reports whether l is a [PrepaidLimit].
func (l *Limit) IsPrepaid() bool { return l.ID == prepaidID && l.Algorithm == InFlight }

// Prepaid returns how many of the units in r's counts may yet be given back.
func (r *Record) Prepaid(now int64) int64 {
	for i := range r.Counts {
		c := &r.Counts[i]
		if c.ID != prepaidID || c.Algorithm != InFlight || now >= c.Time+second {
			continue
		}
		if now >= c.Time {
			return int64(c.Used)
		}
		return int64(c.Used + c.previous)
	}
	return 0
}
