package sqlstore

import (
	"context"
	"time"
)

const (
	rollbackTimeout = time.Second
	// dropPause spares the app's connections while the database stays read-only.
	dropPause = time.Second
)

// connect takes a connection from the pool, within our share of it. It goes back
// only if it is outside any transaction, and its server can write.
func (s *Store) connect(ctx context.Context, use func(*session) error) (err error) {
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	conn, err := s.pool.acquire(ctx)
	if err != nil {
		return err
	}
	c := &session{conn: conn}
	succeeded := false // which a panic leaves as it is
	defer func() {
		switch {
		case readOnly(err):
			conn.discard()
			s.dropIdle()
		case succeeded || !c.spoilt && rollBack(conn):
			s.pool.release(conn)
		default:
			conn.discard()
		}
	}()
	c.joining, err = s.joiningOf(ctx, conn)
	if err == nil {
		err = use(c)
	}
	succeeded = err == nil
	return err
}

// joiningOf asks only once, since all of a pool's connections are alike.
func (s *Store) joiningOf(ctx context.Context, c conn) (joining, error) {
	if known := joining(s.joining.Load()); known != unknown {
		return known, nil
	}
	found, err := s.dialect.joining(ctx, c)
	s.joining.Store(int32(found))
	return found, err
}

// dropIdle is for a server that has turned read-only or silent. After a failover
// the idle connections still lead to it, and only new ones find the new primary.
func (s *Store) dropIdle() {
	if since(&s.droppedAt) > dropPause {
		s.droppedAt.Store(time.Now().UnixNano())
		s.pool.dropIdle()
	}
}

func rollBack(c conn) (done bool) {
	ctx, cancel := context.WithTimeout(context.Background(), rollbackTimeout)
	defer cancel()
	err := c.exec(ctx, "ROLLBACK")
	return err == nil || noTransaction.MatchString(err.Error())
}
