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

	target  atomic.Pointer[string]
	awaited atomic.Int64 // connections whose last bytes went to the server
	trips   atomic.Int64
}

// Retarget sends new connections to another server, as DNS does after a failover.
func (p *Proxy) Retarget(target string) { p.target.Store(&target) }

// RoundTrips returns how often a client has begun to wait for a reply.
func (p *Proxy) RoundTrips() int { return int(p.trips.Load()) }

// Idle reports whether every request has had the start of its reply.
func (p *Proxy) Idle() bool { return p.awaited.Load() == 0 }

// asking notes that a connection waits for a reply.
type asking struct {
	io.Writer
	proxy   *Proxy
	waiting atomic.Bool
}

func (a *asking) Write(b []byte) (int, error) {
	if !a.waiting.Swap(true) {
		a.proxy.awaited.Add(1)
		a.proxy.trips.Add(1)
	}
	return a.Writer.Write(b)
}

func (a *asking) answered() {
	if a.waiting.Swap(false) {
		a.proxy.awaited.Add(-1)
	}
}

// StartProxy relays to target, and adds delay to each round trip.
func StartProxy(t T, target string, delay time.Duration) *Proxy {
	t.Helper()
	ln := Listen(t)
	p := &Proxy{Addr: ln.Addr().String()}
	p.Retarget(target)
	go func() {
		for {
			client, err := ln.Accept()
			if err != nil {
				return
			}
			go p.relay(client, *p.target.Load(), delay)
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
	toServer := &asking{Writer: server, proxy: p}
	go func() {
		_, _ = io.Copy(toServer, client)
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
			lost := err != nil || p.LoseReply.Swap(false)
			toServer.answered()
			if lost {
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
