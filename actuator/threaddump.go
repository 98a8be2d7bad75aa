package actuator

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"time"

	"github.com/threadpool/threadpool/actuator/internal/traceback"
)

// A thread is a goroutine in the shape of Java's ThreadInfo. Go does not record
// the times, or who holds a lock, so they have Java's values for "unknown".
type thread struct {
	Name        string  `json:"threadName"`
	ID          uint64  `json:"threadId"`
	State       string  `json:"threadState"`
	BlockedTime int     `json:"blockedTime"`
	WaitedTime  int     `json:"waitedTime"`
	LockOwnerID int     `json:"lockOwnerId"`
	Stack       []frame `json:"stackTrace"`

	Status   string `json:"goroutineStatus"`
	Executor string `json:"executor,omitempty"`
}

type frame struct {
	Package  string `json:"className"`
	Function string `json:"methodName"`
	File     string `json:"fileName"`
	Line     int    `json:"lineNumber"`
	Native   bool   `json:"nativeMethod"`
}

func threadOf(g traceback.Goroutine, name, pool string) thread {
	t := thread{
		Name: name, ID: g.ID, State: threadState(g.Status), Status: g.Status, Executor: pool,
		BlockedTime: -1, WaitedTime: -1, LockOwnerID: -1, Stack: []frame{},
	}
	for _, f := range g.Frames() {
		t.Stack = append(t.Stack, frame{Package: f.Package, Function: f.Function, File: f.File, Line: f.Line})
	}
	return t
}

// threads yields the workers first. It makes one thread at a time, because all of them
// would take several times the dump's memory for each client.
func (d *dump) threads(yield func(thread) bool) {
	for _, w := range d.workers {
		if !yield(threadOf(w.Goroutine, w.thread, w.pool)) {
			return
		}
	}
	for _, g := range d.others {
		if !yield(threadOf(g, fmt.Sprintf("goroutine-%d", g.ID), "")) {
			return
		}
	}
}

func (h *Handler) threadDump(w http.ResponseWriter, r *http.Request) {
	d, giveBack := h.dumps.borrow(h.pools)
	defer giveBack()
	limitWriteTime(w)
	w.Header().Set("Last-Modified", d.taken.UTC().Format(http.TimeFormat))

	out := bufio.NewWriter(w)
	defer out.Flush()
	if mediaType := negotiate(r, plainText); mediaType == plainText {
		w.Header().Set("Content-Type", plainText+"; charset=utf-8")
		d.writeText(out)
	} else {
		w.Header().Set("Content-Type", mediaType)
		d.writeJSON(out)
	}
}

// writeText stops early if the client has gone. out keeps the first error.
func (d *dump) writeText(out *bufio.Writer) {
	fmt.Fprintf(out, "%s\nFull thread dump Go (%s):\n\n", d.taken.Format(time.DateTime), runtime.Version())
	if d.omitted > 0 {
		fmt.Fprintf(out, "%s\n\n", d.notice())
	}
	for t := range d.threads {
		fmt.Fprintf(out, "%q - Thread t@%d\n   java.lang.Thread.State: %s\n", t.Name, t.ID, t.State)
		for _, f := range t.Stack {
			fmt.Fprintf(out, "\tat %s.%s(%s:%d)\n", f.Package, f.Function, f.File, f.Line)
		}
		if out.WriteByte('\n') != nil {
			return
		}
	}
}

// writeJSON stops early if the client has gone.
func (d *dump) writeJSON(out *bufio.Writer) {
	fmt.Fprint(out, "{")
	if d.omitted > 0 {
		fmt.Fprintf(out, `"truncated":true,"omittedThreads":%d,"message":%q,`, d.omitted, d.notice())
	}
	fmt.Fprint(out, `"threads":[`)
	separator := ""
	for t := range d.threads {
		encoded, _ := json.Marshal(t) // plain data
		if _, err := fmt.Fprintf(out, "%s%s", separator, encoded); err != nil {
			return
		}
		separator = ","
	}
	fmt.Fprint(out, "]}\n")
}

// threadState follows the JVM, where a thread in I/O is runnable.
func threadState(status string) string {
	switch status, _, _ = strings.Cut(status, " ("); status {
	case "running", "runnable", "syscall", "IO wait", "preempted":
		return "RUNNABLE"
	case "sleep":
		return "TIMED_WAITING"
	case "sync.Mutex.Lock", "sync.RWMutex.Lock", "sync.RWMutex.RLock":
		return "BLOCKED"
	default:
		return "WAITING"
	}
}
