// Package traceback reads the stacks of all goroutines.
package traceback

import (
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

// limit is where a dump is cut off. It is the one that runtime/pprof uses.
const limit = 64 << 20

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

var (
	header   = regexp.MustCompile(`^goroutine (\d+) [^\[]*\[(.*?)(?:[,\]]| labels:)`)
	location = regexp.MustCompile(`^\t(.*):(\d+)(?: |$)`)
)

// All returns every goroutine. It stops the world while it reads them.
func All() []Goroutine {
	buf := make([]byte, min(limit, 64<<10+runtime.NumGoroutine()<<10))
	for {
		n := runtime.Stack(buf, true)
		if n < len(buf) || len(buf) == limit {
			return parse(string(buf[:n]))
		}
		buf = make([]byte, min(limit, 4*len(buf)))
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
		m := location.FindStringSubmatch(line)
		if m == nil {
			call = line
			continue
		}
		f := Frame{File: m[1]}
		f.Line, _ = strconv.Atoi(m[2]) // digits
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
