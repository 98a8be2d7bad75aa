package schedule

import (
	"time"

	"github.com/threadpool/threadpool/internal/seam"
)

// FleetStats is what the processes of a fleet have recorded of a job. Runs from RunNow are not in it.
type FleetStats struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	AsOf    time.Time // when this process last read the record, which it does every few seconds
	Claimed time.Time // the latest due time that a process has won; zero if none has

	// Each of these is nil if there is none.
	Running    *FleetRun // the run in progress
	Last       *FleetRun // the latest run that has ended
	Unfinished *FleetRun // the latest run whose process died or was cut off before it ended

	LastSuccess time.Time // when the latest run that succeeded ended; zero if none has

	// Missed is the latest due time that no process won although no run was in progress, as
	// when all were down. It is zero if there is none.
	Missed time.Time
}

// A FleetRun is a run in some process of a fleet.
type FleetRun struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	Process    string // its host's name and its process id, as in "web-1:4711"
	Due, Began time.Time
	Ended      time.Time // zero unless it has ended
	Error      *RunError // nil unless it has failed
}

// missedAfter is how long a time may go unclaimed before it counts as missed.
const missedAfter = 5 * time.Second

// A fleetView is what a job knows of the other processes. The job's mu guards it.
type fleetView struct {
	record seam.FleetRecord // its AsOf is zero until the lock has shown one

	// ownLock says that the job's lock has turned out to be the user's own. A record under
	// the job's name in the app's bucket is then not about this job.
	ownLock bool

	expectedFrom time.Time // the first time after the latest pause or change of timing, or zero
}

// noteLock notes whether the lock that has just answered keeps a record.
func (j *Job) noteLock(keepsRecord bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.fleet.ownLock = !keepsRecord
}

// addFleetLocked adds what the record says to this process's own stats.
func (j *Job) addFleetLocked(stats *Stats) {
	record := j.fleet.record
	if record.AsOf.IsZero() || j.fleet.ownLock {
		return
	}
	f := &FleetStats{
		AsOf: record.AsOf, Claimed: record.Claimed, LastSuccess: record.LastSuccess, Missed: record.Missed,
		Running: fleetRun(record.Running), Last: fleetRun(record.Last), Unfinished: fleetRun(record.Unfinished),
	}
	stats.Fleet = f
	if f.Last != nil && !f.Last.Began.Before(stats.Last) {
		stats.Failing = f.Last.Error != nil
	}
	switch {
	case !j.activeLocked():
	case f.Running != nil:
		held := later(j.settings.after(later(f.Running.Due, f.Claimed)), j.fleet.expectedFrom)
		stats.Overdue = max(0, f.AsOf.Sub(held))
	case !stats.Queued: // or this process may yet claim the time
		f.Missed = later(f.Missed, j.missedLocked(record.Covered, f.AsOf.Add(-missedAfter)))
	}
}

func fleetRun(r *seam.FleetRun) *FleetRun {
	if r == nil {
		return nil
	}
	return &FleetRun{Process: r.Process, Due: r.Due, Began: r.Began, Ended: r.Ended, Error: (*RunError)(r.Error)}
}

func (j *Job) missedLocked(after, before time.Time) time.Time {
	if after.IsZero() {
		return time.Time{}
	}
	first := j.settings.after(later(after, j.fleet.expectedFrom.Add(-1)))
	if first.IsZero() || !first.Before(before) {
		return time.Time{}
	}
	return j.settings.latest(first, before.Round(0).Add(-1))
}

// Seam is not for applications: see [executor.Pool.Seam]. It returns nil unless the job has OncePerFleet.
func (j *Job) Seam() seam.FleetJob {
	if j.lock == nil {
		return nil
	}
	return fleetJob{j}
}

// fleetJob implements [seam.FleetJob].
type fleetJob struct{ *Job }

func (j fleetJob) TimeAfter(t time.Time) time.Time {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.settings.after(t)
}

func (j fleetJob) Missed(after, before time.Time) time.Time {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.missedLocked(after, before)
}

func (j fleetJob) Show(record seam.FleetRecord) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !record.AsOf.Before(j.fleet.record.AsOf) {
		j.fleet.record = record
	}
}

func (j fleetJob) Stopped() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.endedLocked()
}
