// Package web is what the engine knows of Fiber. Each front end fills it in for
// its own version, and C is that version's context.
package web

import (
	"context"
	"errors"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/serving/inspect"
)

// Fiber is one version of the framework.
type Fiber[C any] struct {
	Log     *report.Log
	IsChild func() bool
	// Package is the front end's import path.
	Package string
	// StoresRefusals lists Fiber's middleware that would store a 429 and replay it.
	StoresRefusals inspect.Middleware

	App        func(C) *App
	Routes     func(C) inspect.Routes
	RequestCtx func(C) *fasthttp.RequestCtx
	Context    func(C) context.Context
	Method     func(C) string
	Path       func(C) string
	Next       func(C) error
	// Params returns the current route's path, and the names of its parameters.
	Params func(C) (path string, names []string)
	Param  func(c C, name string) string

	// AppendEndpoint appends the domain and the template of the route that will answer, if any will.
	AppendEndpoint func(c C, app *App, buf []byte) []byte

	// OnShutdown has the app call f after it has shut down.
	OnShutdown func(c C, f func())

	// Refusing, if set, is called before a refusal is written.
	Refusing func(C)

	// NewError returns a *fiber.Error, and StatusOf the status that an error will get.
	NewError func(status int, message string) error
	StatusOf func(error) int
	// Abandoned reports whether c is in use after its handlers have returned, as it is after
	// a timeout and for sse. It is nil where that cannot happen.
	Abandoned func(C) bool
}

// StatusOf returns a function for [Fiber.StatusOf], given the status of Fiber's
// own error type. It does not allocate, as errors.As with a local would.
func StatusOf[E interface {
	comparable
	error
}](status func(E) int) func(error) int {
	targets := sync.Pool{New: func() any { return new(E) }}
	return func(err error) int {
		var none E
		target := targets.Get().(*E)
		defer targets.Put(target)
		if errors.As(err, target) && *target != none {
			return status(*target)
		}
		return fasthttp.StatusInternalServerError
	}
}
