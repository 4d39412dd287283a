package shm

import (
	"math/rand/v2"
	"strconv"
	"testing"
)

func mapped(t *testing.T, name string) []uint64 {
	region, err := Open(name)
	if err != nil {
		t.Fatal(err)
	}
	words, err := Map[uint64](region, 0, 100_000)
	if err != nil {
		t.Fatal(err)
	}
	return words
}

func TestRegionsAreSharedByName(t *testing.T) {
	name := strconv.Itoa(rand.Int())
	first, same, other := mapped(t, name), mapped(t, name), mapped(t, name+" other")
	last := len(first) - 1
	first[last] = 7
	if same[last] != 7 || other[last] != 0 {
		t.Errorf("the same name reads %d and another %d; want 7 and 0", same[last], other[last])
	}
}
