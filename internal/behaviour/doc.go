// Package behaviour holds the tests that both front ends must pass. They are
// written for Fiber v2, and a test in fiberv3 runs them again with the imports
// changed. Only fiber_test.go has a version for each.
package behaviour
