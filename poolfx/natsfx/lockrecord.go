package natsfx

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/threadpool/threadpool/internal/seam"
)

// This file is the format of ScheduleLock's bucket. It is stored data, which processes
// of different versions share during a deploy, so fields may be added but never changed.
// A process drops the fields that it does not know whenever it wins a time, so that no time
// runs twice must depend on due and id in latest and ahead, and on nothing else.

var bucketName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// lockKey returns the key of a job's record. Different names have different keys.
func lockKey(job string) string {
	const longest = 64
	if job == "" || len(job) > longest {
		return fmt.Sprintf("sha256/%x", sha256.Sum256([]byte(job)))
	}
	var key strings.Builder
	for _, b := range []byte(job) {
		if b >= 'a' && b <= 'z' || b >= 'A' && b <= 'Z' || b >= '0' && b <= '9' || b == '-' || b == '_' {
			key.WriteByte(b)
		} else {
			fmt.Fprintf(&key, "=%02X", b)
		}
	}
	return key.String()
}

// clockTolerance is how far ahead of the broker's clock a due time may be, and still bind
// every process.
const clockTolerance = 30 * time.Minute

// A lockRecord is the value of a job's key. A time is free if it is later than the latest
// claim, so one record covers the whole past and never needs to expire.
//
// A process whose clock says next year would then stop the others for a year. So claims
// that are too far ahead of the broker's clock are kept apart, where they bind only each
// other. Refusing them instead would stop the fleet if the wrong clock were the broker's.
type lockRecord struct {
	Latest claim `json:"latest,omitzero"`
	Ahead  claim `json:"ahead,omitzero"`

	Running     *recordedRun `json:"running,omitempty"` // it has the lease: no time is free
	Last        *recordedRun `json:"last,omitempty"`
	Unfinished  *recordedRun `json:"unfinished,omitempty"`
	LastSuccess time.Time    `json:"lastSuccess,omitzero"`
	Missed      time.Time    `json:"missed,omitzero"`
}

// A claim says that one process has taken a due time.
type claim struct {
	Due time.Time `json:"due"`
	ID  string    `json:"id"` // random, so that the process can recognise its own claim

	// Next is the time that follows by the winner's settings. Without it, a deploy that makes a
	// daily job hourly would seem to have missed the hours since midnight.
	Next time.Time `json:"next,omitzero"`
}

// A recordedRun is the run of a claim. Its times are by its own process's clock, but for Until.
type recordedRun struct {
	Due     time.Time `json:"due"`
	ID      string    `json:"id"`
	Process string    `json:"process"`
	Began   time.Time `json:"began"`
	Until   time.Time `json:"until,omitzero"` // when its lease lapses, by the broker's clock
	Ended   time.Time `json:"ended,omitzero"`

	Result    string `json:"result,omitempty"` // runSucceeded or runFailed, once it has ended
	ErrorType string `json:"errorType,omitempty"`
	Error     string `json:"error,omitempty"`
}

const (
	runSucceeded = "success"
	runFailed    = "failure"
)

func (r *recordedRun) is(id string) bool { return r != nil && r.ID == id }

// recordedText cuts a text that goes into the bucket, or comes out of it, to 1 KiB.
func recordedText(s string) string { return strings.ToValidUTF8(s[:min(len(s), 1024)], "") }

func (r *lockRecord) has(c claim) bool { return r.Latest.ID == c.ID || r.Ahead.ID == c.ID }

// add records c and reports true, unless its time is not free.
func (r *lockRecord) add(c claim, brokerTime time.Time) bool {
	slot := &r.Latest
	if c.Due.After(brokerTime.Add(clockTolerance)) {
		slot = &r.Ahead
	}
	if !c.Due.After(slot.Due) || c.Due.Equal(r.Ahead.Due) {
		return false
	}
	*slot = c
	return true
}

// expire ends a lease that has lapsed. One that is far in the future was written while the broker's
// clock was wrong, and would otherwise stop the job until then.
func (r *lockRecord) expire(brokerTime time.Time) {
	if run := r.Running; run != nil && (!run.Until.After(brokerTime) || run.Until.Sub(brokerTime) > clockTolerance) {
		run.Until = slices.MinFunc([]time.Time{run.Until, brokerTime}, time.Time.Compare)
		r.Running, r.Unfinished = nil, run
	}
}

// hold gives run the lease, and reports false if another has it.
func (r *lockRecord) hold(run recordedRun, until time.Time) bool {
	if r.Running != nil && !r.Running.is(run.ID) {
		return false
	}
	if r.Unfinished.is(run.ID) {
		r.Unfinished = nil
	}
	run.Until = until.UTC()
	r.Running = &run
	return true
}

// end gives up run's lease, and records its result if it has one. It may be repeated, and may come
// after other runs.
func (r *lockRecord) end(run recordedRun) {
	held := r.Running.is(run.ID)
	if held {
		r.Running = nil
	}
	isLatest := held || r.Last == nil || run.Due.After(r.Last.Due)
	if r.Unfinished.is(run.ID) && (isLatest || run.Result != runFailed) { // or its failure would leave no trace
		r.Unfinished = nil
	}
	if isLatest && run.Result != "" {
		r.Last = &run
	}
	if run.Result == runSucceeded && (isLatest || run.Ended.After(r.LastSuccess)) {
		r.LastSuccess = run.Ended
	}
}

// covered is [seam.FleetRecord.Covered]. A time that came during a run was skipped, and not missed.
func (r *lockRecord) covered() time.Time {
	const release = 250 * time.Millisecond // for the end of a run to reach the bucket
	times := []time.Time{r.Latest.Due, r.Latest.Next.Add(-1)}
	if r.Last != nil {
		times = append(times, r.Last.Ended.Add(release))
	}
	if r.Unfinished != nil {
		times = append(times, r.Unfinished.Until)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// view returns the record as a job shows it.
func (r *lockRecord) view(asOf time.Time) seam.FleetRecord {
	return seam.FleetRecord{
		AsOf: asOf, Claimed: r.Latest.Due, Covered: r.covered(), LastSuccess: r.LastSuccess, Missed: r.Missed,
		Running: r.Running.view(), Last: r.Last.view(), Unfinished: r.Unfinished.view(),
	}
}

func (r *recordedRun) view() *seam.FleetRun {
	if r == nil {
		return nil
	}
	run := &seam.FleetRun{Process: recordedText(r.Process), Due: r.Due, Began: r.Began, Ended: r.Ended}
	if r.Result == runFailed {
		run.Error = &seam.RunError{Type: recordedText(r.ErrorType), Message: recordedText(r.Error)}
	}
	return run
}
