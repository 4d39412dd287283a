package redisstore

import (
	"crypto/sha1"
	_ "embed"
	"fmt"
	"strings"
)

var (
	//go:embed redis.lua
	callSource string
	//go:embed step.lua
	stepSource string
	//go:embed struct.lua
	structSource string

	countingSource = strings.Replace(callSource, "--step.lua", stepSource, 1)

	counting              = newProgram(countingSource)
	countingWithoutStruct = newProgram(structSource + countingSource)
)

// program is a Lua script.
type program struct {
	source, hash string
	boxedHash    any // spares go-redis an allocation for each call
}

func newProgram(source string) *program {
	hash := fmt.Sprintf("%x", sha1.Sum([]byte(source)))
	return &program{source, hash, hash}
}
