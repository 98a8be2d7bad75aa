// Package goid tells goroutines apart.
package goid

import (
	"runtime"
	"sync"
)

const header = "goroutine "

// The buffer escapes, and callers promise not to allocate.
var buffers = sync.Pool{New: func() any { return new([len(header) + 21]byte) }}

// Current returns the id that tracebacks show for the calling goroutine. It
// walks the stack, which takes microseconds: keep it off fast paths.
func Current() uint64 {
	buf := buffers.Get().(*[len(header) + 21]byte)
	defer buffers.Put(buf)

	var id uint64
	for _, c := range buf[len(header):runtime.Stack(buf[:], false)] {
		if c < '0' || c > '9' {
			break
		}
		id = id*10 + uint64(c-'0')
	}
	return id
}
