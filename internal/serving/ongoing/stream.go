package ongoing

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
)

// stream stands in for a response's body. It ends before its last bytes are sent,
// because a client may send its next request the moment that it has them.
type stream struct {
	body  io.Reader
	left  int // bytes, or negative if the length is unknown
	begun atomic.Bool
	ended func()
}

func watchStream(handler context.Context, response *fasthttp.Response, ended func()) {
	s := &stream{body: response.BodyStream(), left: response.Header.ContentLength(), ended: ended}
	replaceBody(response, s)
	// A timeout in front can still answer in place of the stream, which nobody then reads or closes.
	if deadline, ok := handler.Deadline(); ok {
		time.AfterFunc(max(time.Until(deadline), 0)+time.Second, s.endIfUnread)
	}
}

// replaceBody starts the response anew, because SetBodyStream would close the old body.
func replaceBody(response *fasthttp.Response, body io.Reader) {
	var header fasthttp.ResponseHeader
	response.Header.CopyTo(&header)
	*response = fasthttp.Response{ImmediateHeaderFlush: response.ImmediateHeaderFlush, SkipBody: response.SkipBody}
	response.SetBodyStream(body, header.ContentLength())
	header.CopyTo(&response.Header)
}

func (s *stream) endIfUnread() {
	if !s.begun.Load() {
		s.ended()
	}
}

func (s *stream) Read(p []byte) (int, error) {
	s.begun.Store(true)
	n, err := s.body.Read(p)
	s.left -= n
	if s.left == 0 || err != nil {
		s.ended()
	}
	return n, err
}

func (s *stream) Close() error {
	defer s.ended()
	if closer, ok := s.body.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// CloseWithError is how newer fasthttp tells a proxied body not to reuse its connection.
func (s *stream) CloseWithError(err error) error {
	if closer, ok := s.body.(interface{ CloseWithError(error) error }); ok {
		return closer.CloseWithError(err)
	}
	return nil
}
