package count

import "github.com/limiter/limiter/internal/watch"

// Store says where the Counter counts, and whether that place is down now.
func (c *Counter) Store() watch.Store {
	if c.connection == nil {
		return watch.Store{ID: c.label, Backend: c.label}
	}
	return watch.Store{ID: c.connection, Backend: c.label, Remote: true, Down: c.connection.AnyDown()}
}
