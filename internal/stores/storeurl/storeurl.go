// Package storeurl opens a store from a URL, for either Fiber.
package storeurl

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/gofiber/storage/memory/v2"
	fiberredis "github.com/gofiber/storage/redis/v3"
	"github.com/redis/go-redis/v9"
)

// Open is backend.Open. S is fiber.Storage, which the drivers satisfy in both versions.
func Open[S any](rawURL string) (store S, err error) {
	rawURL = strings.TrimSpace(rawURL)
	if rawURL == "" {
		return store, nil
	}
	scheme, rest, found := strings.Cut(rawURL, "://")
	scheme = strings.ToLower(scheme)
	switch {
	case found && scheme == "memory" && strings.Trim(rest, "/") == "":
		return any(memory.New()).(S), nil
	case !found || scheme != "redis" && scheme != "rediss":
		return store, errors.New("backend: the URL must be empty or memory://, or start with redis:// or rediss://")
	}
	client, err := connect(rawURL)
	if err != nil {
		return store, fmt.Errorf("backend: bad Redis URL: %w", err)
	}
	return any(fiberredis.NewFromConnection(client)).(S), nil
}

var errSyntax = errors.New("write redis://user:password@host:port/db, and percent-encode any / ? # or % in the password")

func connect(rawURL string) (client redis.UniversalClient, err error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return nil, errSyntax
	}
	// An unescaped / ? or # ends the host early, and leaves part of the password
	// where go-redis would dial it or quote it.
	query, err := url.ParseQuery(u.RawQuery)
	strayAt := u.User == nil && strings.Contains(u.RawQuery, "@") && !query.Has("master_name")
	if err != nil || strayAt || strings.Contains(u.Path, "@") || strings.Contains(rawURL, "#") {
		return nil, errSyntax
	}
	if strings.Contains(u.Host, ",") {
		return nil, errors.New("give one host, and each further node as ?addr=host:port")
	}
	cluster := strings.ToLower(query.Get("cluster"))
	if !slices.Contains([]string{"", "true", "false"}, cluster) {
		return nil, errors.New("the cluster option is true or false")
	}
	query.Del("cluster")
	u.RawQuery = query.Encode()

	defer func() {
		if recover() != nil { // go-redis panics at some values, such as a negative pool_size
			client, err = nil, errors.New("an option is out of range")
		}
	}()
	switch {
	case query.Has("master_name"):
		return build(u, redis.ParseFailoverURL, redis.NewFailoverClient)
	case cluster == "true" || query.Has("addr"):
		return build(u, redis.ParseClusterURL, redis.NewClusterClient)
	}
	return build(u, redis.ParseURL, redis.NewClient)
}

func build[Options any, Client redis.UniversalClient](
	u *url.URL, parse func(string) (Options, error), newClient func(Options) Client,
) (redis.UniversalClient, error) {
	options, err := parse(u.String())
	if err != nil {
		// Keep "invalid database number" and drop the value that follows it.
		cause, value, _ := strings.Cut(strings.TrimPrefix(err.Error(), "redis: "), ":")
		if cause == "unexpected option" && !strings.Contains(u.String(), "password") && !strings.Contains(value, "@") {
			cause += ":" + value
		}
		return nil, errors.New(cause)
	}
	return newClient(options), nil
}
