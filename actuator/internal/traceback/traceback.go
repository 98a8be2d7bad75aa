// Package traceback reads the stacks of all goroutines.
package traceback

import (
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"unsafe"
)

// Limit is where a dump is cut off, in bytes. It is the one that runtime/pprof uses.
const Limit = 64 << 20

// A Goroutine is one entry of a dump.
type Goroutine struct {
	ID     uint64
	Status string // as the runtime words it: "running", "chan receive"
	Stack  string // the runtime's text, without the header line
}

// A Frame is one call, or the go statement that started the goroutine.
type Frame struct {
	Package  string // "net/http", or "created by net/http"
	Function string // "(*Server).Serve"
	File     string
	Line     int
}

var header = regexp.MustCompile(`^goroutine (\d+) [^\[]*\[(.*?)(?:[,\]]| labels:)`)

// All returns the goroutines whose stacks fit within [Limit], and about how many did
// not. It stops the world while it reads them.
func All() (all []Goroutine, omitted int) {
	for size := min(Limit, 64<<10+runtime.NumGoroutine()<<11); ; size = min(Limit, 4*size) {
		buf, total := make([]byte, size), runtime.NumGoroutine()
		dump := unsafe.String(&buf[0], runtime.Stack(buf, true)) // a copy would double the memory
		switch {
		case len(dump) < size:
			return parse(dump), 0
		case size == Limit:
			all = parse(dump[:max(0, strings.LastIndex(dump, "\n\n"))]) // the last one is not whole
			return all, max(1, total-len(all))
		}
	}
}

func parse(dump string) (all []Goroutine) {
	for block := range strings.SplitSeq(dump, "\n\n") {
		first, stack, _ := strings.Cut(block, "\n")
		if m := header.FindStringSubmatch(first); m != nil {
			id, _ := strconv.ParseUint(m[1], 10, 64) // digits, and printed from a uint64
			all = append(all, Goroutine{id, m[2], strings.TrimRight(stack, "\n")})
		}
	}
	return all
}

// Frames returns the calls, innermost first.
func (g Goroutine) Frames() (frames []Frame) {
	call := ""
	for line := range strings.SplitSeq(g.Stack, "\n") {
		// A call is followed by its place: "\t/src/main.go:12 +0x1d".
		colon := strings.LastIndexByte(line, ':')
		if !strings.HasPrefix(line, "\t") || colon < 0 {
			call = line
			continue
		}
		f := Frame{File: line[1:colon]}
		number, _, _ := strings.Cut(line[colon+1:], " ")
		f.Line, _ = strconv.Atoi(number) // digits
		f.Package, f.Function = split(call)
		frames = append(frames, f)
	}
	return frames
}

// split takes "net/http.(*conn).serve(0xc0, {0x1})" apart. The runtime escapes
// the dots in the last element of a package's path, so the first one ends it.
func split(call string) (pkg, function string) {
	call, _, _ = strings.Cut(call, " in goroutine ")
	if strings.HasSuffix(call, ")") {
		call = call[:max(0, strings.LastIndex(call, "("))]
	}
	dir := strings.LastIndex(call, "/") + 1
	name, function, found := strings.Cut(call[dir:], ".")
	if !found {
		return "runtime", call // "panic"
	}
	return call[:dir] + name, function
}
