package actuator

import (
	"fmt"
	"time"

	"github.com/threadpool/threadpool/executor/schedule"
)

// A fleetView is what a once-per-fleet job has done in all processes.
type fleetView struct {
	Running     *fleetRun `json:"running,omitempty"`
	Last        *fleetRun `json:"last,omitempty"`
	Unfinished  *fleetRun `json:"unfinished,omitempty"`
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	Missed      time.Time `json:"missed,omitzero"`
}

type fleetRun struct {
	Process   string     `json:"process"`
	Began     time.Time  `json:"began"`
	Ended     time.Time  `json:"ended,omitzero"`
	Exception *exception `json:"exception,omitempty"`
}

func fleetViewOf(f *schedule.FleetStats) *fleetView {
	if f == nil {
		return nil
	}
	return &fleetView{fleetRunOf(f.Running), fleetRunOf(f.Last), fleetRunOf(f.Unfinished), f.LastSuccess.UTC(), f.Missed.UTC()}
}

func fleetRunOf(r *schedule.FleetRun) *fleetRun {
	if r == nil {
		return nil
	}
	run := &fleetRun{Process: r.Process, Began: r.Began.UTC(), Ended: r.Ended.UTC()}
	if r.Error != nil {
		run.Exception = &exception{r.Error.Type, hidden(r.Error.Message)}
	}
	return run
}

// addFleetFindings finds the times that no process has served. A later success ends each, and so
// does one from "Run now" in this process.
func (s jobState) addFleetFindings(found *findings) {
	f := s.Fleet
	if f == nil {
		return
	}
	notMadeUp := func(t time.Time) bool { return t.After(f.LastSuccess) && t.After(s.LastSuccess) }
	if run := f.Unfinished; run != nil && notMadeUp(run.Began) {
		found.put(finding{Kind: "unfinished", occurrence: run.Began.UnixNano(), Message: fmt.Sprintf(
			"%s began a run %s, and died or was cut off before it ended. No run has succeeded since.", run.Process, ago(run.Began))})
	}
	if notMadeUp(f.Missed) {
		found.put(finding{Kind: "missed", occurrence: f.Missed.UnixNano(), Message: fmt.Sprintf(
			"No process ran the time that was due %s. No run has succeeded since.", ago(f.Missed))})
	}
}
