package board

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/limiter/limiter/core"
)

// The library's terms, in an operator's words.

var (
	backendWords = map[string]string{
		"table": "This process's memory", "prefork": "Memory shared by the app's processes", "memory": "The memory driver",
		"counter": "The app's own store", "storage": "The app's storage",
		"redis": "Redis", "rueidis": "Redis", "valkey": "Valkey", "postgres": "Postgres", "mysql": "MySQL", "sqlite": "SQLite", "sqlite3": "SQLite",
	}
	periodWords = map[core.Period]string{core.Day: "day", core.Week: "week", core.Month: "month", core.Year: "year"}
	policyWords = map[core.Policy]string{
		core.FailLocal: "each process counts by itself", core.FailOpen: "every request is admitted", core.FailClosed: "every request gets a 503",
	}
)

func storeWords(backend string) string { return cmp.Or(backendWords[backend], backend) }

// limitWords returns "60 per 10 s", or "monthly: 10,000 per calendar month".
func limitWords(l core.Limit) string {
	words := grouped(max(l.Max, 0)) + " " + spanWords(l)
	if l.Burst > 0 {
		words += ", in bursts of up to " + grouped(l.Burst)
	}
	if l.Name != "" {
		return l.Name + ": " + words
	}
	return words
}

// spanWords is what follows the number in a limit.
func spanWords(l core.Limit) string {
	switch {
	case l.InFlight:
		return "at a time"
	case l.Period != 0:
		return "per calendar " + periodWords[l.Period]
	}
	return "per " + lengthWords(l.Window)
}

func lengthWords(d time.Duration) string {
	const day = 24 * time.Hour
	units := []struct {
		size      time.Duration
		one, many string
	}{{day, "day", "days"}, {time.Hour, "hour", "hours"}, {time.Minute, "minute", "min"}, {time.Second, "second", "s"}}
	for _, unit := range units {
		switch {
		case d == unit.size:
			return unit.one
		case d%unit.size == 0:
			return fmt.Sprintf("%d %s", d/unit.size, unit.many)
		}
	}
	return d.Round(time.Millisecond).String()
}

func grouped(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func (e *entry) limitsInWords() (lines []string) {
	switch {
	case e.Off:
		return []string{"None"}
	case e.Varies:
		return []string{"Varies: the app chooses for each request"}
	case e.limiter == nil:
		return []string{"Not known"}
	}
	for _, limit := range e.Limits {
		lines = append(lines, limitWords(limit))
	}
	return lines
}

func (e *entry) pathsInWords() (lines []string) {
	if len(e.Routes) != 1 || e.Routes[0] != "every path" || len(e.Include) == 0 {
		lines = append(lines, e.Routes...)
	}
	for _, rule := range []struct {
		words  string
		values []string
	}{{"only ", e.Include}, {"except ", e.Exclude}, {"only ", e.Methods}} {
		if len(rule.values) > 0 {
			lines = append(lines, rule.words+strings.Join(rule.values, ", "))
		}
	}
	return lines
}
