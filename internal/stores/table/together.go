package table

import "github.com/limiter/limiter/storage"

// Take is a take from one key of a Table.
type Take struct {
	Table  *Table
	Hash   uint64
	Op     *storage.Op
	Record *storage.Record
	Result *storage.Result
}

func (t *Take) shard() int { return t.Table.shardOf(t.Hash) }

// before orders shards, so that two who lock several cannot wait for each other.
func (t *Take) before(other *Take) bool {
	return t.Table.rank < other.Table.rank || t.Table == other.Table && t.shard() < other.shard()
}

// TakeTogether is [storage.Together] under the locks of all the keys, and may reorder takes.
// An Op that is not carried out is left as a Peek. After an error, nothing has changed.
func TakeTogether(takes []Take) error {
	for i := range takes {
		if t := takes[i].Table; t.sweepIsDue(takes[i].Op.At) {
			t.sweep(takes[i].Op.At)
		}
		for k := i; k > 0 && takes[k].before(&takes[k-1]); k-- {
			takes[k], takes[k-1] = takes[k-1], takes[k]
		}
	}
	for i := range takes {
		if t := &takes[i]; i == 0 || takes[i-1].before(t) {
			if err := t.Table.lock(t.shard(), true); err != nil {
				unlockAll(takes[:i])
				return err
			}
		}
	}
	storage.Together(len(takes), func(i int, kind storage.Kind) bool {
		t := &takes[i]
		t.Op.Kind = kind
		t.Table.apply(t.shard(), t.Hash, t.Op, t.Record, t.Result)
		return t.Result.Allowed
	})
	unlockAll(takes)
	return nil
}

// TryTogether is a quicker TakeTogether, for private tables. It reports false, and changes
// nothing, unless each key is a lone cell that has room. It waits for no lock, so it needs no order.
func TryTogether(takes []Take) (admitted bool) {
	if len(takes) == 0 {
		return true
	}
	t := &takes[0]
	sh := &t.Table.shards[t.shard()]
	if t.Table.sweepIsDue(t.Op.At) || !sh.TryLock() {
		return false
	}
	if c := sh.loneCell(t.Hash, t.Op, t.Result); c != nil {
		before := *c
		took := c.isRunning(t.Op.At) && storage.TakeRunning(t.Op, t.Result, c.time, &c.used) || sh.takeAlone(c, t.Op, t.Result)
		admitted = took && t.Result.Allowed && TryTogether(takes[1:])
		if !admitted {
			*c = before
		}
	}
	sh.Unlock()
	return admitted
}

func unlockAll(takes []Take) {
	for i := range takes {
		if t := &takes[i]; i == 0 || takes[i-1].before(t) {
			t.Table.unlock(t.shard())
		}
	}
}
