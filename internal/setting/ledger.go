package setting

import (
	"sync"
	"sync/atomic"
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
// and the actuator both write it, and the actuator shows it. The zero value is
// ready to use, and its methods are safe for concurrent use.
type Ledger struct {
	lastEdit atomic.Uint64

	mu      sync.Mutex
	records map[Member]map[*Key]record
	file    FileStatus
}

// A Member is what has settings, such as one pool. Section is as in its [Table].
type Member struct{ Section, Name string }

// A record keeps the value that an origin gave, because the application's own
// calls of Reconfigure do not reach the ledger. They show as another value.
type record struct {
	origin Origin
	value  string // empty for a setting that is not live, which may be a secret
	edit   Edit
}

// An Edit numbers a change of a member's settings.
type Edit uint64

// NextEdit returns a number above all earlier ones. Call it inside the function
// that is passed to Reconfigure. A member runs those one at a time, so the numbers
// have the order of the changes, whichever of them is recorded first.
func (l *Ledger) NextEdit() Edit { return Edit(l.lastEdit.Add(1)) }

// Set records that origin gave a setting its value, unless a later edit is on
// record. The zero Origin means the code.
func (l *Ledger) Set(m Member, v Value, origin Origin, edit Edit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.records == nil {
		l.records = make(map[Member]map[*Key]record)
	}
	if l.records[m] == nil {
		l.records[m] = make(map[*Key]record)
	}
	if !v.Live {
		v.Text = ""
	}
	if edit >= l.records[m][v.Key].edit {
		l.records[m][v.Key] = record{origin, v.Text, edit}
	}
}

// Move changes the origin of a key only if it is still from. A value keeps its
// origin when its line moves in the file, unless the actuator has since set it.
func (l *Ledger) Move(m Member, key *Key, from, to Origin) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r, ok := l.records[m][key]; ok && r.origin == from {
		r.origin = to
		l.records[m][key] = r
	}
}

// Forget erases the records of a member that has gone, since another may take its name.
func (l *Ledger) Forget(m Member) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.records, m)
}

// Origin returns where a setting's value came from, and the zero Origin for the
// code. v is the value now, as it was declared: without the default filled in.
func (l *Ledger) Origin(m Member, v Value) Origin {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r := l.records[m][v.Key]; !v.Live || r.value == v.Text {
		return r.origin
	}
	return Origin{}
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
