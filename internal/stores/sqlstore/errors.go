package sqlstore

import (
	"errors"
	"regexp"
	"slices"
)

// We import no driver, so we know Postgres's errors by their SQLSTATE, and those
// of MySQL and SQLite by their text.
var (
	lockText      = regexp.MustCompile(`^Error (1205|1213|1969|3024)\b|database (table )?is locked`)
	readOnlyText  = regexp.MustCompile(`^Error (1290|1792|1836)\b`)
	anyMySQLText  = regexp.MustCompile(`^Error \d+`)
	noTransaction = regexp.MustCompile(`no transaction is active`)
)

// contended reports whether err only says that another transaction was in the way.
func contended(err error) bool {
	return is(err, lockText, "55P03", "40P01", "40001") // lock timeout, deadlock, serialization
}

func readOnly(err error) bool { return is(err, readOnlyText, "25006") }

// notUnderstood takes any error of MySQL's, since each proxy has its own for this.
func notUnderstood(err error) bool { return is(err, anyMySQLText, "42601", "0A000") } // syntax, not supported

func is(err error, text *regexp.Regexp, states ...string) bool {
	var postgres interface{ SQLState() string }
	if errors.As(err, &postgres) {
		return slices.Contains(states, postgres.SQLState())
	}
	return err != nil && text.MatchString(err.Error())
}
