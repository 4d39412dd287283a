package inspect

import (
	"fmt"
	"runtime"
	"strings"
)

// Caller returns the function and line that called the front end.
func Caller(frontEnd string) string {
	var pcs [12]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	for reached := false; ; {
		frame, more := frames.Next()
		inFrontEnd := strings.HasPrefix(frame.Function, frontEnd+".")
		if !more || reached && !inFrontEnd {
			return fmt.Sprintf("%s:%d", frame.Function, frame.Line)
		}
		reached = inFrontEnd
	}
}
