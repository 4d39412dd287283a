//go:build !linux

package shm

import "errors"

// Join fails: there is no sharing on this system.
func Join() error { return errors.New("sharing needs Linux") }

// Open fails as Join does.
func Open(string) (*Region, error) { return nil, Join() }

func (*Region) mmap(int64, int) ([]byte, error) { return nil, Join() }

// alive cannot tell.
func alive(int) bool { return true }
