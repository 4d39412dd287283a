package redisstore

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/limiter/limiter/internal/stores/batch"
)

// rueidis sends calls through rueidis, or valkey-go, which has the same API. We
// reach them by reflection, so that an app that has neither does not depend on
// them. The tests in e2e hold this to the real clients.
type rueidis struct {
	client                 reflect.Value
	builder                reflect.Value // client.B()
	arbitrary, keys, build reflect.Value // methods of the builders, as functions
	args                   reflect.Value
	do, doMulti            reflect.Value // bound to the client
}

type rueidisResult interface {
	ToString() (string, error)
	ToAny() (any, error)
}

// serverError is a RedisError or a ValkeyError.
type serverError interface{ IsNoScript() bool }

var errRueidis = errors.New("its client lacks the methods of rueidis and valkey-go 1.0")

// IsRueidis reports whether t is a type of rueidis or valkey-go.
func IsRueidis(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return strings.HasSuffix(t.PkgPath(), "/rueidis") || strings.HasSuffix(t.PkgPath(), "/valkey-go")
}

// RueidisDriver counts through a client of rueidis or valkey-go.
func RueidisDriver(client any) (batch.Driver, error) {
	r, err := bindRueidis(reflect.ValueOf(client))
	if err != nil {
		return batch.Driver{}, err
	}
	s := newScript()
	s.sharding.clustered = r.clustered()
	if resends(reflect.ValueOf(client)) {
		s.alwaysUseReceipts()
	}
	driver := batch.Driver{Calls: mostCalls, Joins: !s.sharding.clustered, Run: func(b *batch.Batch) { s.run(b, r) }}
	driver.HasOldKeys = r.hasOldKeys
	if !s.sharding.clustered {
		driver.Reconnect = r.hangUp
	} else {
		slots := new(slotMap)
		driver.Server = slots.masterOf
		driver.Run = func(b *batch.Batch) {
			slots.refreshIfDue(r.clusterSlots)
			s.run(b, r)
		}
	}
	return driver, nil
}

// bindRueidis builds a command that it never sends. If a method is missing or
// has changed, reflect panics here and not under a request.
func bindRueidis(client reflect.Value) (r *rueidis, err error) {
	defer func() {
		if recover() != nil {
			r, err = nil, errRueidis
		}
	}()
	r = &rueidis{client: client, do: client.MethodByName("Do"), doMulti: client.MethodByName("DoMulti")}
	r.builder = client.MethodByName("B").Call(nil)[0]
	arbitrary, _ := r.builder.Type().MethodByName("Arbitrary")
	partial := arbitrary.Type.Out(0)
	keys, _ := partial.MethodByName("Keys")
	args, _ := partial.MethodByName("Args")
	build, _ := partial.MethodByName("Build")
	r.arbitrary, r.keys, r.args, r.build = arbitrary.Func, keys.Func, args.Func, build.Func

	command := r.command(&call{program: counting, entries: make([]batch.Entry, 1)}).Type()
	result := r.do.Type().Out(0)
	ctx := reflect.TypeFor[context.Context]()
	one := reflect.FuncOf([]reflect.Type{ctx, command}, []reflect.Type{result}, false)
	many := reflect.FuncOf([]reflect.Type{ctx, reflect.SliceOf(command)}, []reflect.Type{reflect.SliceOf(result)}, true)
	if r.do.Type() != one || r.doMulti.Type() != many || !result.Implements(reflect.TypeFor[rueidisResult]()) {
		return nil, errRueidis
	}
	return r, nil
}

// clustered asks the builder, which on a cluster panics at keys of two slots.
func (r *rueidis) clustered() (panicked bool) {
	defer func() { panicked = recover() != nil }()
	r.command(&call{program: counting, entries: []batch.Entry{{Key: "a"}, {Key: "b"}}})
	return false
}

// resends reports whether the client has a ConnLifetime. Only then does it send
// a write again: one that was still unanswered when its connection's time was up.
func resends(client reflect.Value) bool {
	client = reflect.Indirect(client)
	if client.Kind() != reflect.Struct {
		return false
	}
	if hasLifetime := client.FieldByName("hasLftm"); hasLifetime.Kind() == reflect.Bool {
		return hasLifetime.Bool()
	}
	options := reflect.Indirect(client.FieldByName("opt")) // of a client with replicas
	if options.Kind() != reflect.Struct {
		return false
	}
	lifetime := options.FieldByName("ConnLifetime")
	return lifetime.IsValid() && !lifetime.IsZero()
}

func (r *rueidis) command(c *call) reflect.Value {
	n := len(c.entries)
	words := make([]string, 0, n+5)
	if c.withSource {
		words = append(words, "EVAL", c.program.source, strconv.Itoa(n))
	} else {
		words = append(words, "EVALSHA", c.program.hash, strconv.Itoa(n))
	}
	for i := range c.entries {
		words = append(words, c.entries[i].Key)
	}
	words = append(words, string(c.operations))
	words = append(words, c.receiptArguments()...)
	command := addWords(r.arbitrary, r.builder, words[:3])
	command = addWords(r.keys, command, words[3:3+n])
	command = addWords(r.args, command, words[3+n:])
	return r.build.Call([]reflect.Value{command})[0]
}

func (r *rueidis) clusterSlots(ctx context.Context) (any, error) {
	return r.ask(ctx, "CLUSTER", "SLOTS")
}

// ask sends a command that has no key.
func (r *rueidis) ask(ctx context.Context, words ...string) (any, error) {
	command := r.build.Call([]reflect.Value{addWords(r.arbitrary, r.builder, words)})[0]
	return r.do.Call([]reflect.Value{reflect.ValueOf(ctx), command})[0].Interface().(rueidisResult).ToAny()
}

func addWords(method, builder reflect.Value, words []string) reflect.Value {
	return method.CallSlice([]reflect.Value{builder, reflect.ValueOf(words)})[0]
}

// send outlasts the timeout, because a call that is taken to have run should run.
// The client gives up on a dead connection by itself.
func (r *rueidis) send(ctx context.Context, calls []*call) {
	args := make([]reflect.Value, 1, 1+len(calls))
	args[0] = reflect.ValueOf(context.WithoutCancel(ctx))
	for _, c := range calls {
		args = append(args, r.command(c))
	}
	if slices.ContainsFunc(calls, func(c *call) bool { return !c.sending() }) {
		for _, c := range calls {
			c.sent, c.refused, c.err = false, false, batch.ErrNotSent
		}
		return
	}
	if len(calls) == 1 {
		deliverResult(calls[0], r.do.Call(args)[0])
		return
	}
	results := r.doMulti.Call(args)[0]
	for i, c := range calls {
		deliverResult(c, results.Index(i))
	}
}

func deliverResult(c *call, value reflect.Value) {
	result := value.Interface().(rueidisResult)
	reply, err := result.ToString()
	c.reply, c.err = reply, err
	if err == nil {
		return
	}
	var refusal serverError
	c.refused = errors.As(err, &refusal)
	if failedTo("dial", err) {
		c.sent = false
	}
}
