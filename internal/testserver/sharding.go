package testserver

import (
	"bufio"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"strconv"
	"strings"
)

// StartShardingProxy spreads keys over Redis servers as Envoy and twemproxy do:
// a script goes to the shard of its first key. With a refusal, it answers that
// to a script that has keys on other shards. It returns its address.
func StartShardingProxy(t T, refusal string, shards ...string) string {
	t.Helper()
	ln := Listen(t)
	go func() {
		for {
			client, err := ln.Accept()
			if err != nil {
				return
			}
			go serveShards(client, refusal, shards)
		}
	}()
	return ln.Addr().String()
}

func serveShards(client net.Conn, refusal string, shards []string) {
	defer client.Close()
	var servers []*bufio.ReadWriter
	for _, addr := range shards {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return
		}
		defer conn.Close()
		servers = append(servers, bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn)))
	}
	for requests := bufio.NewReader(client); ; {
		raw, words, err := readMessage(requests)
		if err != nil {
			return
		}
		shard, together := shardOf(words, len(shards))
		reply := "-ERR unknown command\r\n"
		if !together && refusal != "" {
			reply = "-" + refusal + "\r\n"
		} else if shard >= 0 {
			_, _ = servers[shard].WriteString(raw)
			_ = servers[shard].Flush()
			reply, _, err = readMessage(servers[shard].Reader)
		}
		if err != nil {
			return
		}
		_, _ = io.WriteString(client, reply)
	}
}

// shardOf returns the shard of a script's first key, or -1 for another command.
func shardOf(words []string, shards int) (first int, together bool) {
	if len(words) < 4 || !strings.HasPrefix(strings.ToLower(words[0]), "eval") {
		return -1, true
	}
	of := func(key string) int { return int(crc32.ChecksumIEEE([]byte(key)) % uint32(shards)) }
	keys, _ := strconv.Atoi(words[2])
	first, together = of(words[3]), true
	for _, key := range words[3 : 3+keys] {
		together = together && of(key) == first
	}
	return first, together
}

// readMessage reads one message of RESP2, and returns it with its bulk strings.
func readMessage(r *bufio.Reader) (raw string, words []string, err error) {
	raw, err = r.ReadString('\n')
	if err != nil {
		return "", nil, err
	}
	n, _ := strconv.Atoi(strings.TrimSpace(raw[1:]))
	if raw[0] == '$' && n >= 0 {
		body := make([]byte, n+2)
		_, err = io.ReadFull(r, body)
		return raw + string(body), []string{string(body[:n])}, err
	}
	for i := 0; raw[0] == '*' && i < n; i++ {
		item, more, err := readMessage(r)
		if err != nil {
			return "", nil, fmt.Errorf("item %d: %w", i, err)
		}
		raw, words = raw+item, append(words, more...)
	}
	return raw, words, nil
}
