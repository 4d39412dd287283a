package stores

import (
	"fmt"
	"reflect"

	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/internal/stores/getset"
	"github.com/limiter/limiter/internal/stores/redisstore"
	"github.com/limiter/limiter/internal/stores/sqlstore"
)

// mostWrappers ends the search in a wrapper that unwraps to itself.
const mostWrappers = 16

// atomicStore is a way to count exactly across instances, found behind a Storage.
type atomicStore struct {
	label  string
	client any // limiters with the same one share a connection
	driver batch.Driver
}

// findAtomic looks behind store and what it wraps. If it finds nothing, the error
// says why a client that looked right cannot be used, if there was one.
func findAtomic(store getset.Store) (*atomicStore, error) {
	for i := 0; store != nil && i < mostWrappers; i++ {
		found, err := behind(store)
		if found != nil || err != nil {
			return found, err
		}
		store = unwrap(store)
	}
	return nil, nil
}

func behind(store getset.Store) (*atomicStore, error) {
	if client, ok := redisstore.ClientOf(store); ok {
		return &atomicStore{"redis", client, redisstore.Driver(client)}, nil
	}
	conn := callGetter(store, "Conn")
	if !conn.IsValid() {
		return nil, nil
	}
	client := conn.Interface()
	if redisstore.IsRueidis(conn.Type()) || redisstore.IsRueidis(reflect.TypeOf(client)) {
		driver, err := redisstore.RueidisDriver(client)
		if err != nil {
			return nil, err
		}
		return &atomicStore{driverName(store, "redis"), client, driver}, nil
	}
	table, err := sqlstore.Find(store, client)
	if table == nil {
		return nil, err
	}
	return &atomicStore{string(table.System), table.ID, table.Driver()}, nil
}

// unwrap calls Unwrap by reflection, because its result is either Fiber's Storage type.
func unwrap(store getset.Store) getset.Store {
	inner := callGetter(store, "Unwrap")
	if !inner.IsValid() {
		return nil
	}
	wrapped, _ := inner.Interface().(getset.Store)
	return wrapped
}

// callGetter calls a method that takes nothing and returns one pointer or interface.
// For any other method, and for nil, it returns the zero Value.
func callGetter(store getset.Store, name string) reflect.Value {
	method := reflect.ValueOf(store).MethodByName(name)
	if !method.IsValid() || method.Type().NumIn() != 0 || method.Type().NumOut() != 1 {
		return reflect.Value{}
	}
	kind := method.Type().Out(0).Kind()
	if kind != reflect.Pointer && kind != reflect.Interface {
		return reflect.Value{}
	}
	value := method.Call(nil)[0]
	if value.IsNil() || value.Elem().Kind() == reflect.Pointer && value.Elem().IsNil() {
		return reflect.Value{}
	}
	return value
}

// adviceFor says how to count exactly across instances, in place of store.
func adviceFor(store getset.Store, mismatch error) string {
	const stores = "These prevent that: the redis, valkey, rueidis, postgres, mysql and sqlite3 drivers, and the package storage/cas"
	switch {
	case mismatch != nil:
		return fmt.Sprintf("Its client cannot be used directly (%q). %s", mismatch, stores)
	case hidesDriver(store):
		return stores + ". To count in the driver that it wraps, give it the method Unwrap() fiber.Storage"
	}
	return stores
}

// hidesDriver reports whether store holds another Storage, and has no Unwrap.
func hidesDriver(store getset.Store) bool {
	v := reflect.Indirect(reflect.ValueOf(store))
	if v.Kind() != reflect.Struct || unwrap(store) != nil {
		return false
	}
	for i := range v.NumField() {
		if v.Field(i).Type().Implements(reflect.TypeFor[getset.Store]()) && !v.Field(i).IsZero() {
			return true
		}
	}
	return false
}
