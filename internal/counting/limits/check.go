package limits

import (
	"time"

	"github.com/limiter/limiter/core"
)

// correct gives limit a Window if it needs one. If limit has a mistake, it
// becomes the nearest stricter limit, and correct says what the mistake was.
func correct(limit *core.Limit, window time.Duration) (mistake string) {
	if limit.Window != 0 && !ValidWindow(limit.Window) {
		limit.Window, mistake = 0, "its Window is out of range. Give a duration such as 60*time.Second"
	}
	if limit.Period > core.Year {
		limit.Period, mistake = core.Year, "its Period is not Day, Week, Month or Year"
	}
	if limit.Zone != nil && limit.Period == 0 {
		limit.Zone, mistake = nil, "it has a Zone but no Period"
	}
	if !limit.Anchor.IsZero() && (limit.Anchor.Unix() < 0 || limit.Anchor.Year() > 2200) {
		limit.Anchor, mistake = time.Time{}, "its Anchor is not between 1970 and 2200"
	}
	if !limit.Anchor.IsZero() && limit.Period == 0 {
		limit.Anchor, mistake = time.Time{}, "it has an Anchor but no Period. Give it one, such as Month"
	}
	if limit.Soft && (limit.Burst > 0 || limit.InFlight) {
		limit.Soft, mistake = false, "Soft is for a Window or a Period, and not for a Burst or InFlight. To watch such a limit, use DryRun"
	}
	if limit.Burst < 0 || limit.Burst > 0 && limit.Period != 0 {
		limit.Burst, mistake = 0, "a Burst must be positive, and refills over a Window and not a Period"
	}
	if limit.InFlight && (limit.Burst > 0 || limit.Period != 0) {
		limit.Burst = min(limit.Burst, limit.Max)
		limit.InFlight, mistake = false, "InFlight does not go with a Burst or a Period. Give two limits"
	}
	if limit.Period != 0 && limit.Window != 0 {
		mistake = "it has both a Period and a Window. Keep one of them"
		if limit.Window > usualLength[limit.Period] {
			limit.Period, limit.Zone = 0, nil
		} else {
			limit.Window = 0
		}
	}
	if limit.Window == 0 && limit.Period == 0 {
		limit.Window = window
	}
	if limit.Burst > 0 && limit.Max > 0 {
		if most := float64(limit.Max) * float64(maxWindow) / float64(limit.Window); float64(limit.Burst) > most {
			limit.Burst, mistake = int(most), "its bucket would take over 100 years to fill"
		}
	}
	return mistake
}

const (
	sameCounter = "it would share a counter with another of the key's limits. Give one of them a Name of its own"
	tooMany     = "a key can have at most 8 limits"
)
