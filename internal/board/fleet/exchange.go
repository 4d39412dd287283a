package fleet

import (
	"cmp"
	"errors"
	"fmt"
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

var errRosterFull = fmt.Errorf("more than %d instances have reported lately", mostInstances)

// Exchange is one process's use of a Shelf for reports.
type Exchange struct {
	Shelf Shelf
	ID    string

	mu      sync.Mutex
	others  []*Report
	readErr error
	readAt  time.Time
}

// Publish puts this process's report on the shelf.
func (e *Exchange) Publish(r *Report) error {
	if err := e.Shelf.Write(reportName(e.ID), r.encodeToFit(), Period); err != nil {
		return err
	}
	return e.enrol(time.Now())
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
	known, err := readOne[roster](e.Shelf, rosterName)
	if err != nil && !errors.Is(err, errDamaged) || known[e.ID] > now.Add(Period).UnixMilli() {
		return err
	}
	var full error
	err = e.Shelf.Update(rosterName, func(document []byte) ([]byte, time.Duration) {
		old, _ := decode[roster](document) // each process will find itself missing from a damaged one
		renewed := roster{}
		for id, until := range old {
			if id != e.ID && until > now.UnixMilli() {
				renewed[id] = until
			}
		}
		if len(renewed) < mostInstances {
			renewed[e.ID] = now.Add(rosterLife).UnixMilli()
		} else {
			full = errRosterFull
		}
		return encode(renewed), rosterLife
	})
	return cmp.Or(full, err)
}

// Others returns the other processes' reports, and why some or all are missing.
// Pages that ask together share one reading.
func (e *Exchange) Others() ([]*Report, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.readAt) >= readAgainAfter {
		e.others, e.readErr = e.read()
		e.readAt = time.Now()
	}
	return e.others, e.readErr
}

func (e *Exchange) read() (reports []*Report, err error) {
	known, err := readOne[roster](e.Shelf, rosterName)
	if err != nil {
		return nil, err
	}
	var names []string
	for id := range known {
		if id != e.ID && len(names) < mostInstances {
			names = append(names, reportName(id))
		}
	}
	documents, err := e.Shelf.Read(names...)
	if err == nil && len(known) >= mostInstances {
		err = errRosterFull
	}
	for _, document := range documents {
		r, damage := decode[Report](document)
		err = cmp.Or(err, damage)
		if time.Since(time.UnixMilli(r.Time)) < Period { // a driver may ignore TTLs
			reports = append(reports, &r)
		}
	}
	return reports, err
}
