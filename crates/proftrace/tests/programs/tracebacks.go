// Spends its time in tracebacks, which Go's runtime takes on its system stack.
package main

import (
	"runtime"
	"time"
)

// The main thread's system stack lies far from the goroutines' stacks, so no copy holds both.
func init() {
	runtime.LockOSThread()
}

//go:noinline
func trace() {
	var callers [8]uintptr
	for i := 0; i < 1000; i++ {
		runtime.Callers(0, callers[:])
	}
}

func main() {
	for start := time.Now(); time.Since(start) < 300*time.Millisecond; {
		trace()
	}
}
