package testserver

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"time"
)

// Proxy is a TCP relay that delays replies, and can lose one.
type Proxy struct {
	Addr string
	// LoseReply makes the proxy hang up in place of passing on the next reply.
	LoseReply atomic.Bool
}

// StartProxy relays to target, and adds delay to each round trip.
func StartProxy(t T, target string, delay time.Duration) *Proxy {
	t.Helper()
	ln := Listen(t)
	p := &Proxy{Addr: ln.Addr().String()}
	go func() {
		for {
			client, err := ln.Accept()
			if err != nil {
				return
			}
			go p.relay(client, target, delay)
		}
	}()
	return p
}

func (p *Proxy) relay(client net.Conn, target string, delay time.Duration) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	type reply struct {
		data []byte
		due  time.Time
	}
	// Reading ahead makes the delay a latency, which pipelined replies pay once.
	replies := make(chan reply, 1024)
	go func() {
		defer close(replies)
		for buf := make([]byte, 32<<10); ; {
			n, err := server.Read(buf)
			if err != nil || p.LoseReply.Swap(false) {
				return
			}
			replies <- reply{bytes.Clone(buf[:n]), time.Now().Add(delay)}
		}
	}()
	for r := range replies {
		time.Sleep(time.Until(r.due))
		_, _ = client.Write(r.data)
	}
}
