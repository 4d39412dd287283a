// Package e2e tests the limiter against real servers, processes and a browser, on Linux.
package e2e
