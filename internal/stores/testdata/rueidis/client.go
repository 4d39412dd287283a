// Package rueidis is a version of rueidis whose methods we do not know.
package rueidis

// Client has the name of the real one.
type Client struct{}

// B returns no builder of commands.
func (*Client) B() int { return 0 }
