package sqlstore

import (
	"context"
	"strings"
)

// joining is how a driver and its server take several statements in one round trip.
type joining int32

const (
	unknown     joining = iota
	apart               // they do not
	exceptQuery         // with semicolons, if none of them has to return rows
	semicolons
	block // in MariaDB's BEGIN NOT ATOMIC
)

func (j joining) join(statements []string) string {
	text := strings.Join(statements, "; ")
	if j == block && len(statements) > 1 {
		return "BEGIN NOT ATOMIC " + text + "; END"
	}
	return text
}

// firstJoining returns the first way in which the two statements return a row.
// The last way is not tried: it always works.
func firstJoining(ctx context.Context, c conn, statement string, ways ...joining) (joining, error) {
	for _, way := range ways[:len(ways)-1] {
		rows, err := c.query(ctx, way.join([]string{statement, "SELECT 1"}))
		if err != nil && !notUnderstood(err) {
			return unknown, err
		}
		if len(rows) == 1 {
			return way, nil
		}
	}
	return ways[len(ways)-1], nil
}

// session is a connection that saves round trips.
type session struct {
	conn    conn
	joining joining
	pending []string
	spoilt  bool // the app must not get the connection
}

// queue runs a statement, at the latest with the next exec or query.
func (s *session) queue(ctx context.Context, statement string) error {
	s.pending = append(s.pending, statement)
	if s.joining == apart {
		return s.flush(ctx)
	}
	return nil
}

// flush runs what is queued.
func (s *session) flush(ctx context.Context) error {
	if len(s.pending) == 0 {
		return nil
	}
	return s.conn.exec(ctx, s.take())
}

func (s *session) exec(ctx context.Context, statement string) error {
	s.pending = append(s.pending, statement)
	return s.flush(ctx)
}

func (s *session) query(ctx context.Context, statement string) ([][]string, error) {
	if s.joining == exceptQuery {
		if err := s.flush(ctx); err != nil {
			return nil, err
		}
	}
	s.pending = append(s.pending, statement)
	return s.conn.query(ctx, s.take())
}

func (s *session) take() string {
	text := s.joining.join(s.pending)
	s.pending = nil
	return text
}
