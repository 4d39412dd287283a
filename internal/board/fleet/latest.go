package fleet

const (
	// MostLatest is how many rows the list of latest refusals has.
	MostLatest = 50
	// mostAlike is the rows that one key, or one address, can have. A client that
	// changes the other for each request then cannot fill the list.
	mostAlike = 5
)

// Latest chooses the rows of a list of latest refusals, when it is offered them newest
// first. The zero Latest is an empty list.
type Latest struct {
	rows  int
	alike map[string]int
}

// Admit reports whether there is room for a row.
func (l *Latest) Admit(key, address string) bool {
	if l.rows == MostLatest || l.alike[key] == mostAlike || address != "" && l.alike[address] == mostAlike {
		return false
	}
	if l.alike == nil {
		l.alike = map[string]int{}
	}
	l.rows++
	l.alike[key]++
	l.alike[address]++
	return true
}
