package storage

// TakeRunning is [Count.TakeAlone] for a fixed window or a period that is running, given its end
// and its count. It reports whether there was room, and otherwise leaves the take to TakeAlone.
func TakeRunning(op *Op, res *Result, ends int64, used *float64) bool {
	l, u := &op.Limits[0], &res.Usages[0]
	count := int64(*used)
	if op.Cost > min(l.Max, MaxCount)-count || l.Max == 0 {
		return false
	}
	count += op.Cost
	*used = float64(count)
	res.Allowed, res.Blocked, res.Dropped, res.Passed = true, false, false, false
	u.Limit, u.Fits, u.Size, u.Used, u.Remaining = l, true, l.Max, count, l.Max-count
	u.Mark, u.Wait = Mark{Time: ends}, ends-op.At
	return true
}
