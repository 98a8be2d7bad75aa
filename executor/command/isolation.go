package command

import (
	"fmt"
	"strings"
)

// Isolation says how a command keeps its dependency from using up the
// application.
type Isolation int

const (
	// Thread runs each call on a pool's worker. The caller is back at the
	// timeout even if the call ignores its context.
	Thread Isolation = iota

	// Semaphore runs up to [Config.MaxConcurrent] calls, each on its caller's
	// goroutine. It is cheaper, but [Execute] cannot return before the call does.
	Semaphore
)

var isolationNames = [...]string{"thread", "semaphore"}

func (i Isolation) valid() bool { return i >= 0 && int(i) < len(isolationNames) }

// String returns the name as configuration spells it: "thread" or "semaphore".
func (i Isolation) String() string {
	if !i.valid() {
		return fmt.Sprintf("Isolation(%d)", int(i))
	}
	return isolationNames[i]
}

// MarshalText returns the same name as String.
func (i Isolation) MarshalText() ([]byte, error) { return []byte(i.String()), nil }

// UnmarshalText reads "thread" or "semaphore", in any case.
func (i *Isolation) UnmarshalText(text []byte) error {
	for n, name := range isolationNames {
		if strings.EqualFold(name, strings.TrimSpace(string(text))) {
			*i = Isolation(n)
			return nil
		}
	}
	return fmt.Errorf("unknown isolation %q: use thread or semaphore", text)
}
