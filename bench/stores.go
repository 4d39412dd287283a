package main

import (
	"bytes"
	"context"
	"strings"
	"time"

	"github.com/gofiber/fiber/v2"
	fiber3 "github.com/gofiber/fiber/v3"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/rueidis"

	"github.com/limiter/limiter/internal/testserver"
)

// driver has the shape of gofiber's rueidis and postgres drivers, over the real client.
type driver[Client any] struct {
	fiber3.Storage
	client    Client
	sqlSelect string
}

func (d driver[Client]) Conn() Client { return d.client }

// oneInstance is fatalWriter, but for the warning that a Get/Set driver always gives.
type oneInstance struct{}

func (oneInstance) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("several instances can pass the limit")) {
		return len(line), nil
	}
	return fatalWriter{}.Write(line)
}

func onRueidis() []figure {
	addr := testserver.StartRedis(host).Addr
	client := must(rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{addr}}))
	goRedis := onV2("limiter on go-redis", fiber.Config{}, ours(config{Storage: testserver.Storage(host, addr)}))
	return manyRedis.compare(withOurs(config{Storage: driver[rueidis.Client]{client: client}}, []contender{goRedis, rueidisScript(plenty, addr)})...)
}

// onPostgres gives the peer a pool of pgx's default size, and a larger one, in
// which commits can share a write to disk.
func onPostgres(l load, cfg config, delay time.Duration) func() []figure {
	return func() []figure {
		store, connect := postgresStore(delay)
		peers := []contender{upsert("an upsert each", connect("")), upsert("an upsert each, 32 connections", connect("&pool_max_conns=32"))}
		cfg.Storage = store
		return l.compare(withOurs(cfg, peers)...)
	}
}

func upsert(name string, pool *pgxpool.Pool) contender {
	const statement = `INSERT INTO hits AS h VALUES ($1, 1, $3) ON CONFLICT (k) DO UPDATE SET
		count = CASE WHEN h.ends <= $2 THEN 1 ELSE h.count + 1 END,
		ends = CASE WHEN h.ends <= $2 THEN $3 ELSE h.ends END
		RETURNING count, ends`
	return byHand(name, plenty, func(key string) (verdict, error) {
		var count, ends int64
		now := time.Now()
		err := pool.QueryRow(context.Background(), statement, key, now.Unix(), now.Add(window).Unix()).Scan(&count, &ends)
		return verdict{count <= plenty, plenty - count, ends - now.Unix()}, err
	})
}

func postgresStore(delay time.Duration) (fiber3.Storage, func(options string) *pgxpool.Pool) {
	server, url := testserver.StartPostgres(host)
	if delay > 0 {
		url = strings.Replace(url, server.Addr, testserver.StartProxy(host, server.Addr, delay).Addr, 1)
	}
	connect := func(options string) *pgxpool.Pool { return must(pgxpool.New(context.Background(), url+options)) }
	pool := connect("")
	must(pool.Exec(context.Background(), `
			CREATE TABLE fiber_storage (k TEXT PRIMARY KEY, v BYTEA NOT NULL, e BIGINT NOT NULL);
			CREATE INDEX ON fiber_storage (e);
			CREATE TABLE hits (k TEXT PRIMARY KEY, count BIGINT NOT NULL, ends BIGINT NOT NULL)`))
	store := driver[*pgxpool.Pool]{client: pool, sqlSelect: "SELECT v, e FROM fiber_storage WHERE k=$1;"}
	return store, connect
}
