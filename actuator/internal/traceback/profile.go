package traceback

import (
	"bufio"
	"fmt"
	"io"
	"regexp"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
)

// A Label names a worker, as naming.Label does.
type Label struct{ Pool, Thread string }

// Workers returns the goroutines of pools' workers, without their IDs.
//
// It reads the goroutine profile, which has no limit on its size, and so finds the
// workers that [All] leaves out. The profile has no arguments, and its Status is only
// "waiting" or "runnable". It lacks a worker whose task has replaced its pprof labels.
func Workers() map[Label]Goroutine {
	profile, w := io.Pipe()
	defer profile.Close()
	go func() { w.CloseWithError(pprof.Lookup("goroutine").WriteTo(w, 1)) }()

	workers, stacks := make(map[Label]Goroutine), make(map[string]Goroutine)
	var addresses string
	lines := bufio.NewScanner(profile)
	lines.Buffer(nil, Limit)
	for lines.Scan() {
		line := lines.Text()
		if !strings.HasPrefix(line, "#") { // "3 @ 0x43e1ce 0x40a59c", which its labels follow
			_, addresses, _ = strings.Cut(line, " @ ")
		}
		if !strings.HasPrefix(line, "# labels: ") {
			continue
		}
		g, known := stacks[addresses]
		if !known {
			g = goroutineAt(addresses)
			stacks[addresses] = g
		}
		// The goroutines that a task starts inherit its worker's labels. A stack that is
		// too deep for the profile does not show which it is, so it is the second choice.
		label := labelIn(line)
		_, taken := workers[label]
		if strings.Contains(g.Stack, "/executor.(*worker).") || !taken && !strings.Contains(g.Stack, "runtime.goexit(") {
			workers[label] = g
		}
	}
	return workers
}

var labelPair = regexp.MustCompile(`"(pool|thread)":("(?:[^"\\]|\\.)*")`)

func labelIn(line string) Label {
	values := make(map[string]string)
	for _, m := range labelPair.FindAllStringSubmatch(line, -1) {
		values[m[1]], _ = strconv.Unquote(m[2]) // printed with %q
	}
	return Label{values["pool"], values["thread"]}
}

// goroutineAt writes out a stack as the runtime would.
func goroutineAt(addresses string) Goroutine {
	var pcs []uintptr
	for field := range strings.FieldsSeq(addresses) {
		pc, _ := strconv.ParseUint(field, 0, 64) // printed with %#x
		pcs = append(pcs, uintptr(pc))
	}
	var calls []string
	for frames, more := runtime.CallersFrames(pcs), len(pcs) > 0; more; {
		var f runtime.Frame
		f, more = frames.Next()
		calls = append(calls, fmt.Sprintf("%s(...)\n\t%s:%d", f.Function, f.File, f.Line))
	}
	g := Goroutine{Status: "runnable", Stack: strings.Join(calls, "\n")}
	if strings.HasPrefix(g.Stack, "runtime.gopark(") {
		g.Status = "waiting"
	}
	return g
}
