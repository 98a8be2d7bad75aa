package setting

import (
	"maps"
	"sync"
	"time"
)

// An Origin is where a value came from.
type Origin struct {
	Source string // "file", "environment" or "actuator"
	Detail string // the file and line, or the variable
}

// FileStatus is the state of the configuration file.
type FileStatus struct {
	Path         string
	AppliedAt    time.Time // of the settings in force
	Problem      string    // why the file as it is now was not applied, or ""
	NeedsRestart []string  // keys whose new values are not in force
	Warnings     []string  // about the settings in force, each a sentence that starts with its line or variable
}

// A Ledger records where each of an app's settings came from. The configuration
// and the actuator both write it, and the actuator shows it. A setting is known
// by its table's Section, the name of what has it, and its key's Name. The zero
// value is ready to use, and its methods are safe for concurrent use.
type Ledger struct {
	mu      sync.Mutex
	origins map[member]map[string]Origin
	file    FileStatus
}

type member struct{ section, name string }

// Set records the origin of a key. The zero Origin means the code.
func (l *Ledger) Set(section, name, key string, origin Origin) {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := member{section, name}
	if origin == (Origin{}) {
		delete(l.origins[m], key)
		return
	}
	if l.origins == nil {
		l.origins = make(map[member]map[string]Origin)
	}
	if l.origins[m] == nil {
		l.origins[m] = make(map[string]Origin)
	}
	l.origins[m][key] = origin
}

// Move changes the origin of a key only if it is still from. A value keeps its
// origin when its line moves in the file, unless the actuator has since set it.
func (l *Ledger) Move(section, name, key string, from, to Origin) {
	l.mu.Lock()
	defer l.mu.Unlock()
	origins := l.origins[member{section, name}]
	if origin, ok := origins[key]; ok && origin == from {
		origins[key] = to
	}
}

// Origins returns, by key, the origins of what does not come from the code.
func (l *Ledger) Origins(section, name string) map[string]Origin {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.origins[member{section, name}])
}

// SetFile records the state of the configuration file.
func (l *Ledger) SetFile(status FileStatus) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.file = status
}

// File returns the state of the configuration file. Its Path is empty if there is none.
func (l *Ledger) File() FileStatus {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.file
}
