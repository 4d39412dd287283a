package storage

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/limiter/limiter/core"
)

func TestPeriods(t *testing.T) {
	for _, test := range []struct {
		period         core.Period
		zone, now, end string
		hours          float64
	}{
		{core.Day, "UTC", "2027-01-02T23:59:59Z", "2027-01-03T00:00:00Z", 24},
		{core.Day, "America/New_York", "2027-03-14T05:00:00Z", "2027-03-15T04:00:00Z", 23},
		{core.Day, "America/New_York", "2027-11-07T12:00:00Z", "2027-11-08T05:00:00Z", 25},
		{core.Day, "America/Sao_Paulo", "2018-11-03T12:00:00Z", "2018-11-04T03:00:00Z", 24}, // the next has no midnight
		{core.Day, "America/Sao_Paulo", "2018-11-04T03:00:00Z", "2018-11-05T02:00:00Z", 23},
		{core.Day, "America/Havana", "2023-11-04T12:00:00Z", "2023-11-05T04:00:00Z", 24}, // the next has two
		{core.Day, "Pacific/Apia", "2011-12-29T12:00:00Z", "2011-12-30T10:00:00Z", 24},   // the next is left out
		{core.Week, "UTC", "2027-01-03T12:00:00Z", "2027-01-04T00:00:00Z", 168},
		{core.Week, "Asia/Kolkata", "2027-01-03T18:30:00Z", "2027-01-10T18:30:00Z", 168},
		{core.Month, "UTC", "2027-01-31T12:00:00Z", "2027-02-01T00:00:00Z", 31 * 24},
		{core.Month, "Europe/Berlin", "2028-02-10T00:00:00Z", "2028-02-29T23:00:00Z", 29 * 24},
		{core.Year, "Asia/Tokyo", "2027-12-31T15:00:00Z", "2028-12-31T15:00:00Z", 366 * 24},
	} {
		zone, err := time.LoadLocation(test.zone)
		if err != nil {
			t.Fatal(err)
		}
		now, _ := time.Parse(time.RFC3339, test.now)
		start, end := (&Limit{Period: test.period, Zone: zone}).PeriodAt(now.UnixMicro())
		if ends := time.UnixMicro(end).UTC().Format(time.RFC3339); ends != test.end || float64(end-start) != test.hours*3600*second {
			t.Errorf("%+v: it ends at %s after %d µs, want %s after %v hours", test, ends, end-start, test.end, test.hours)
		}
	}
}
