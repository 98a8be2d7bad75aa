// Package goid tells goroutines apart.
package goid

import (
	"bytes"
	"runtime"
	"runtime/debug"
	"strconv"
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

// An Origin says what started a goroutine. It is zero if the runtime did.
type Origin struct {
	Function  string // with its package's path
	Goroutine uint64
}

// Creator returns the origin of the calling goroutine. It formats the whole stack, and so is
// slower still than Current.
func Creator() Origin {
	_, line, _ := bytes.Cut(debug.Stack(), []byte("\ncreated by "))
	line, _, _ = bytes.Cut(line, []byte("\n"))
	function, goroutine, _ := bytes.Cut(line, []byte(" in goroutine "))
	id, _ := strconv.ParseUint(string(goroutine), 10, 64) // 0 if there is none
	return Origin{string(function), id}
}
