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
		"table": "The process's memory", "prefork": "Memory shared by the app's processes", "memory": "The memory driver",
		"counter": "The app's own store", "storage": "The app's storage",
		"redis": "Redis", "rueidis": "Redis", "valkey": "Valkey", "postgres": "Postgres", "mysql": "MySQL", "sqlite": "SQLite", "sqlite3": "SQLite",
	}
	periodWords = map[core.Period]string{core.Day: "day", core.Week: "week", core.Month: "month", core.Year: "year"}
	policyWords = [...]string{
		core.FailLocal: "each process counts by itself", core.FailOpen: "every request is admitted", core.FailClosed: "every request gets a 503",
	}
)

func storeWords(backend string) string { return cmp.Or(backendWords[backend], backend) }

// limitWords returns "60 per 10 s", or "monthly: 10,000 per calendar month".
func limitWords(l core.Limit) string {
	words := grouped(int64(max(l.Max, 0))) + " " + spanWords(l)
	if l.Burst > 0 {
		words += ", in bursts of up to " + grouped(int64(l.Burst))
	}
	if l.Soft {
		words += ", then overage"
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
	case !l.Anchor.IsZero():
		return "per " + periodWords[l.Period] + " from " + l.Anchor.UTC().Format("2 Jan 2006 15:04 MST")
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

// cut keeps the first n characters of a text, and says so if there were more.
func cut(text string, n int) string {
	if characters := []rune(text); len(characters) > n {
		return string(characters[:n]) + "…"
	}
	return text
}

func grouped(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func (e *entry) limitsInWords() (lines []string) {
	if e.Off {
		return []string{"None"}
	}
	before := ""
	if e.Varies {
		lines, before = []string{"The app chooses for each request"}, "otherwise "
	}
	for _, limit := range e.Limits {
		lines = append(lines, before+limitWords(limit))
	}
	var steps []string
	for _, step := range e.Lockout {
		words := lengthWords(step)
		if words[0] > '9' {
			words = "1 " + words
		}
		steps = append(steps, words)
	}
	if steps != nil {
		lines = append(lines, "Locks out for "+strings.Join(steps, ", then "))
	}
	return lines
}

func (e *entry) pathsInWords() (lines []string) {
	if len(e.Routes) != 1 || e.Routes[0] != "every path" || len(e.Include) == 0 {
		lines = append(lines, e.Routes...)
	}
	var exempt []string
	for _, addresses := range e.Exempt {
		exempt = append(exempt, addresses.String())
	}
	for _, rule := range []struct {
		words  string
		values []string
	}{{"only ", e.Include}, {"except ", e.Exclude}, {"only ", e.Methods}, {"not from ", exempt}} {
		if len(rule.values) > 0 {
			lines = append(lines, rule.words+strings.Join(rule.values, ", "))
		}
	}
	return lines
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return cut(err.Error(), longestCause)
}
