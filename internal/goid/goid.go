// Package goid tells goroutines apart.
package goid

import (
	"regexp"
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

var createdBy = regexp.MustCompile(`\ncreated by .* in goroutine (\d+)\n`)

// Parent returns the id of the goroutine that started the calling one, or 0 if
// the runtime did. It formats the whole stack, and so is slower still than Current.
func Parent() uint64 {
	match := createdBy.FindSubmatch(debug.Stack())
	if match == nil {
		return 0
	}
	id, _ := strconv.ParseUint(string(match[1]), 10, 64) // digits, and printed from a uint64
	return id
}
