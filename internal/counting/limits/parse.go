package limits

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/limiter/limiter/core"
)

var units = map[string]time.Duration{
	"ms": time.Millisecond, "millisecond": time.Millisecond, "milliseconds": time.Millisecond,
	"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
	"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
	"d": day, "day": day, "days": day,
}

// These match text without its spaces.
var (
	windowPart    = regexp.MustCompile(`^(\d+(?:\.\d+)?)([a-z]+)`)
	monthOrMinute = regexp.MustCompile(`^0*([1-9]|1[0-2])?M$`)
	limitParts    = regexp.MustCompile(`^(\d+|\d{1,3}(?:,\d{3})+|\d+(?:_\d+)+)(?i:r|reqs?|requests?|calls?)?(?i:/|per)(.+)$`)
)

var (
	errWindow = errors.New("write a number and a unit (ms, s, m, h or d), such as 30s or 1h30m")
	errRange  = errors.New("give a window from a millisecond to 100 years, such as 30s or 15m")
	errMonth  = errors.New("an M could mean month or minute: write min for minutes, or month in a limit such as 1000/month")
	errLimit  = errors.New("write a positive number of requests and a window, such as 60/10s, or off")
)

// Clean removes the spaces in text, and the quotes that some env files leave around it.
func Clean(text string) string {
	text = strings.Join(strings.Fields(text), "")
	if n := len(text); n >= 2 && text[0] == text[n-1] && (text[0] == '"' || text[0] == '\'') {
		return text[1 : n-1]
	}
	return text
}

func allDigits(s string) bool { return strings.Trim(s, "0123456789") == "" }

// ParseWindow reads "1h30m" and the like. A bare number is milliseconds.
func ParseWindow(text string) (time.Duration, error) {
	text = Clean(text)
	if monthOrMinute.MatchString(text) {
		return 0, errMonth
	}
	rest := strings.ToLower(text)
	if allDigits(rest) {
		rest += "ms"
	}
	var ms float64
	for rest != "" {
		part := windowPart.FindStringSubmatch(rest)
		if part == nil || units[part[2]] == 0 {
			return 0, errWindow
		}
		n, _ := strconv.ParseFloat(part[1], 64) // too large gives +Inf
		ms += n * float64(units[part[2]].Milliseconds())
		rest = rest[len(part[0]):]
	}
	if ms < 1 || ms > float64(maxWindow.Milliseconds()) {
		return 0, errRange
	}
	return time.Duration(math.Round(ms)) * time.Millisecond, nil
}

// LooksLikeSeconds reports whether a window is a bare number, such as 60 or 3600,
// that few would choose as milliseconds.
func LooksLikeSeconds(text string) bool {
	n, err := strconv.Atoi(Clean(text))
	return err == nil && n%250 != 0 && n != 100 && n != 200
}

// ParseLimits reads a list, such as "10/s, 1,000 per hour, 100000/month".
func ParseLimits(text string) (list []core.Limit, err error) {
	var item string
	for piece := range strings.SplitSeq(Clean(text), ",") {
		item += piece
		if allDigits(piece) && piece != "" {
			item += "," // between thousands
			continue
		}
		limit, err := parseLimit(item)
		if err != nil {
			return nil, err
		}
		list, item = append(list, limit), ""
	}
	if item != "" {
		return nil, errLimit
	}
	return list, nil
}

var periods = map[string]core.Period{"week": core.Week, "month": core.Month, "year": core.Year}

func parseLimit(text string) (core.Limit, error) {
	parts := limitParts.FindStringSubmatch(text)
	if parts == nil {
		return core.Limit{}, errLimit
	}
	n, err := strconv.Atoi(strings.NewReplacer(",", "", "_", "").Replace(parts[1]))
	window := parts[2]
	period := periods[strings.TrimPrefix(strings.ToLower(window), "1")]
	switch {
	case err != nil || n < 1:
		return core.Limit{}, errLimit
	case period != 0:
		return core.Limit{Max: n, Period: period}, nil
	case allDigits(window):
		return core.Limit{}, errors.New("give the window a unit, as in 60/10s")
	case units[strings.ToLower(window)] != 0:
		window = "1" + window
	}
	length, err := ParseWindow(window)
	return core.Limit{Max: n, Window: length}, err
}
