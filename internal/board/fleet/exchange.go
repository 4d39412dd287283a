package fleet

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// Beat is the time between a process's reports. With readAgainAfter and the
	// page's polling, it makes the figures at most five seconds late.
	Beat           = 2 * time.Second
	readAgainAfter = 500 * time.Millisecond

	mostInstances = 1000
	rosterName    = "roster"
	// rosterLife is longer than a Period, so that a process seldom has to renew its entry.
	rosterLife = 2 * Period
)

// roster says until when each ID may have a report. A store cannot be asked for its keys.
type roster map[string]int64

var (
	errRosterFull = fmt.Errorf("more than %d instances have reported lately", mostInstances)
	errUnreadable = errors.New("a report is damaged")
)

// Exchange is one process's use of a Shelf for reports.
type Exchange struct {
	Shelf Shelf
	ID    string

	mu     sync.Mutex
	others Others
	readAt time.Time
}

// Others is what was read of the other processes.
type Others struct {
	Reports []*Report
	// Err says why some, or all, are missing.
	Err error
}

// Publish puts this process's report on the shelf, and returns when the next is due.
func (e *Exchange) Publish(r *Report) (wait time.Duration, err error) {
	start := time.Now()
	err = e.Shelf.Write(reportName(e.ID), r.encodeToFit(), Period)
	if err == nil {
		err = e.enrol(start)
	}
	return max(Beat-time.Since(start), Beat/10), err
}

func reportName(id string) string { return "report " + id }

func (r *Report) encodeToFit() []byte {
	for {
		document := encode(r)
		if len(document) <= largest || len(r.Limiters)+len(r.Refusals)+len(r.Keys) == 0 {
			return document
		}
		kept := len(r.Limiters) / 2
		r.Unlisted += len(r.Limiters) - kept
		r.Limiters, r.Keys, r.Refusals, r.AtLeast = r.Limiters[:kept], r.Keys[:len(r.Keys)/2], r.Refusals[:len(r.Refusals)/2], true
	}
}

// enrol looks each time, because a store that restarts may have lost the roster.
func (e *Exchange) enrol(now time.Time) error {
	known, err := e.readRoster()
	if err != nil || known[e.ID] > now.Add(Period).UnixMilli() {
		return err
	}
	full := false
	err = e.Shelf.Update(rosterName, func(old []byte) ([]byte, time.Duration) {
		known = roster{}
		decode(old, &known)
		maps.DeleteFunc(known, func(id string, until int64) bool { return id == e.ID || until <= now.UnixMilli() })
		if full = len(known) >= mostInstances; !full {
			known[e.ID] = now.Add(rosterLife).UnixMilli()
		}
		return encode(known), rosterLife
	})
	if full {
		return errRosterFull
	}
	return err
}

func (e *Exchange) readRoster() (known roster, err error) {
	documents, err := e.Shelf.Read(rosterName)
	if err == nil {
		decode(documents[0], &known)
	}
	return known, err
}

// Others reads the shelf, unless that has just been done for another page.
func (e *Exchange) Others() Others {
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.readAt) >= readAgainAfter {
		e.others = e.read()
		e.readAt = time.Now()
	}
	return e.others
}

func (e *Exchange) read() (others Others) {
	known, err := e.readRoster()
	if err != nil {
		return Others{Err: err}
	}
	var names []string
	for _, id := range slices.Sorted(maps.Keys(known)) {
		if id != e.ID {
			names = append(names, reportName(id))
		}
	}
	documents, err := e.Shelf.Read(names...)
	if others.Err = err; err == nil && len(known) >= mostInstances {
		others.Err = errRosterFull
	}
	for _, document := range documents {
		r := new(Report)
		switch {
		case len(document) == 0:
		case !decode(document, r):
			others.Err = errUnreadable
		case time.Since(time.UnixMilli(r.Time)) < rosterLife: // a driver may ignore TTLs
			others.Reports = append(others.Reports, r)
		}
	}
	return others
}
