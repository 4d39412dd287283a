// Package pgxpool is a version of pgx whose methods we do not know.
package pgxpool

// Pool has the name of the real one.
type Pool struct{}

// Acquire has another signature than the real one.
func (*Pool) Acquire() error { return nil }
