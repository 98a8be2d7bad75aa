package poolfx

import (
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"
)

// A stoppedHook is an ordinary stop hook that began while the pools were open.
type stoppedHook struct {
	name       string
	tasksEnded uint64 // during the stop, until then
}

func (d *drain) recordHook(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.closed {
		d.stopped = append(d.stopped, stoppedHook{name, d.pools.TasksEnded()})
	}
}

// warn logs what is no error, but may have cost work without any task saying so.
func (d *drain) warn() {
	var outlived []string
	d.mu.Lock()
	for _, h := range d.stopped {
		if h.tasksEnded < d.pools.TasksEnded() {
			outlived = append(outlived, h.name)
		}
	}
	d.mu.Unlock()
	if len(outlived) > 0 {
		d.log.Warn("tasks ran during or after a stop hook, and may have found something closed: "+
			"append the hooks of whatever brings work in to poolfx.Intake", zap.String("hooks", strings.Join(outlived, ", ")))
	}

	shed := d.pools.Shed()
	for _, pool := range slices.Sorted(maps.Keys(shed)) {
		d.log.Warn("a pool's own policy dropped accepted tasks during the stop", zap.String("pool", pool), zap.Uint64("dropped", uint64(shed[pool])))
	}
}

func (d *drain) logProgress() {
	for _, p := range d.registry.Pools() {
		if s := p.Stats(); s.Active+s.Queued > 0 {
			d.log.Info("draining", zap.String("pool", p.Name()), zap.Int("active", s.Active), zap.Int("queued", s.Queued))
		}
	}
}
