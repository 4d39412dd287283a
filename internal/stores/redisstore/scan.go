package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/limiter/limiter/internal/keyhash"
)

// scanPause, between pages, keeps the search to a small share of a server's time.
const scanPause = 10 * time.Millisecond

var (
	oldKeys = "*" + keyhash.Prefix + strings.Repeat("[0-9a-f]", 32)

	errFound = errors.New("an old key is alive")
	errScan  = errors.New("the servers cannot be searched")
)

// scan searches one server. It returns errFound, or nil if there is no old key.
func scan(page func(words ...string) (any, error)) error {
	for cursor := "0"; ; time.Sleep(scanPause) {
		reply, err := page("SCAN", cursor, "MATCH", oldKeys, "COUNT", "1000")
		parts, _ := reply.([]any)
		if err != nil || len(parts) != 2 {
			return errors.Join(errScan, err)
		}
		if keys, _ := parts[1].([]any); len(keys) > 0 {
			return errFound
		}
		if cursor = fmt.Sprint(parts[0]); cursor == "0" {
			return nil
		}
	}
}

func found(err error) (bool, error) {
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}

func hasOldKeys(ctx context.Context, client redis.UniversalClient) (bool, error) {
	search := func(ctx context.Context, server *redis.Client) error {
		return scan(func(words ...string) (any, error) {
			args := make([]any, len(words))
			for i, word := range words {
				args[i] = word
			}
			return server.Do(ctx, args...).Result()
		})
	}
	switch c := client.(type) {
	case *redis.Client:
		return found(search(ctx, c))
	case *redis.ClusterClient:
		return found(c.ForEachMaster(ctx, search))
	case *redis.Ring:
		if c.Len() >= len(c.Options().Addrs) { // it passes over a shard that is down
			return found(c.ForEachShard(ctx, search))
		}
	}
	return false, errScan
}

func (r *rueidis) hasOldKeys(ctx context.Context) (bool, error) {
	nodes := r.client.MethodByName("Nodes")
	if !nodes.IsValid() {
		return false, errScan
	}
	for _, client := range nodes.Call(nil)[0].Seq2() {
		node, err := bindRueidis(client)
		if err == nil {
			err = scan(func(words ...string) (any, error) { return node.ask(ctx, words...) })
		}
		if err != nil {
			return found(err)
		}
	}
	return false, nil
}
