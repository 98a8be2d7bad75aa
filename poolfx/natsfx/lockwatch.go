package natsfx

import (
	"maps"
	"time"

	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/internal/catalog"
	"github.com/threadpool/threadpool/internal/seam"
)

const lockWatchEvery = 2 * time.Second

// watch shows each fleet-wide job its record, so that a process knows of runs that it has not asked
// for. It polls: a key-value watcher is a consumer, which takes more permissions, and would not say
// when a lease lapses.
func (l *scheduleLock) watch() {
	for {
		began := time.Now()
		pause := lockWatchEvery
		if l.showRecords() == nil {
			pause = min(max(pause, 10*time.Since(began)), 30*time.Second) // many jobs must not keep the broker busy
		}
		select {
		case <-time.After(pause):
		case <-l.life.Done():
			return
		}
	}
}

// showRecords logs nothing. A job's stats say how old its record is, and its next claim reports the cause.
func (l *scheduleLock) showRecords() error {
	jobs := l.watchedJobs()
	if len(jobs) == 0 {
		return nil
	}
	opened, err := l.bucket.open(l.life)
	if err != nil {
		return err
	}
	for job, key := range jobs {
		if read, err := opened.read(l.life, key); err == nil {
			job.Show(read.view())
		} else if isReadable(err) {
			return err
		}
	}
	return nil
}

// watchedJobs returns the keys of the app's fleet-wide jobs, and of any others that have asked the lock.
func (l *scheduleLock) watchedJobs() map[seam.FleetJob]string {
	var listed []*schedule.Job
	if l.registry != nil {
		listed = catalog.All[*schedule.Job](l.registry.Seam().Catalog(), catalog.Jobs)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, j := range listed {
		if job := j.Seam(); job != nil && l.jobs[job] == "" {
			l.jobs[job] = lockKey(j.Name())
		}
	}
	maps.DeleteFunc(l.jobs, func(job seam.FleetJob, _ string) bool { return job.Stopped() })
	return maps.Clone(l.jobs)
}
