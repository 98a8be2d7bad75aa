package actuator

import (
	"bufio"
	"cmp"
	"fmt"
	"net/http"
	"runtime"
	"slices"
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

func (h *Handler) threadDump(w http.ResponseWriter, r *http.Request) {
	if !h.policy.trusts(r) {
		h.policy.refuse(w, r)
		return
	}
	threads := h.threads()
	if !accepts(r, "text/plain") || accepts(r, "json") {
		reply(w, r, http.StatusOK, map[string][]thread{"threads": threads})
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	out := bufio.NewWriter(w)
	defer out.Flush()
	fmt.Fprintf(out, "%s\nFull thread dump Go (%s):\n\n", time.Now().Format(time.DateTime), runtime.Version())
	for _, t := range threads {
		fmt.Fprintf(out, "%q - Thread t@%d\n   java.lang.Thread.State: %s\n", t.Name, t.ID, t.State)
		for _, f := range t.Stack {
			fmt.Fprintf(out, "\tat %s.%s(%s:%d)\n", f.Package, f.Function, f.File, f.Line)
		}
		fmt.Fprintln(out)
	}
}

// threads returns all goroutines, with the workers first.
func (h *Handler) threads() []thread {
	goroutines := traceback.All()
	type worker struct{ name, pool string }
	workers := make(map[uint64]worker)
	for _, p := range h.pools.Pools() {
		for _, w := range p.Workers() {
			workers[w.GoroutineID] = worker{w.Name, p.Name()}
		}
	}

	var named, others []thread
	slices.SortFunc(goroutines, func(a, b traceback.Goroutine) int { return cmp.Compare(a.ID, b.ID) })
	for _, g := range goroutines {
		t := thread{
			Name: fmt.Sprintf("goroutine-%d", g.ID), ID: g.ID, State: threadState(g.Status), Status: g.Status,
			BlockedTime: -1, WaitedTime: -1, LockOwnerID: -1, Stack: []frame{},
		}
		for _, f := range g.Frames() {
			t.Stack = append(t.Stack, frame{Package: f.Package, Function: f.Function, File: f.File, Line: f.Line})
		}
		if w, ok := workers[g.ID]; ok {
			t.Name, t.Executor = w.name, w.pool
			named = append(named, t)
		} else {
			others = append(others, t)
		}
	}
	slices.SortStableFunc(named, func(a, b thread) int { return strings.Compare(a.Executor, b.Executor) })
	return append(named, others...)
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
