// Package inspect finds out what Fiber does not tell middleware, from its routes,
// its private fields, the call stack and the functions in the program.
//
// A new Fiber can break any of this without a compile error, so inspect_test.go in
// internal/behaviour checks each finding on both Fibers. A finding may name a limiter
// or a key, or lead to a warning. It may change an answer only where a client would
// otherwise get another's answer or get around the limit, and then it is never sampled.
package inspect
