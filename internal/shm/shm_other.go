//go:build !linux

package shm

import "errors"

// Join fails: there is no sharing on this system.
func Join() error { return errors.New("sharing needs Linux") }

// Open fails as Join does.
func Open(string, int) (*Region, error) { return nil, Join() }
