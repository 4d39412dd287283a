// Package simulation has one test: it holds three instances to a plain model, in calm
// and through a store's bad days. Add each new feature to it.
package simulation
