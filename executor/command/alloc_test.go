package command_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/threadpool/threadpool/executor/command"
)

// watchful asks for Done, as any call over a network does.
func watchful(ctx context.Context) (string, error) {
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	default:
		return "fresh", nil
	}
}

var forcedOpen = command.Config{Breaker: command.BreakerConfig{ForceOpen: true}}

func TestAllocationsPerExecute(t *testing.T) {
	thread, semaphore := modes[0], modes[2]
	tripped := thread.build(t, command.Config{Breaker: command.BreakerConfig{MinRequests: 1, SleepWindow: forever}})
	assert.Equal(t, errDown, tripped.try(broken))

	for name, tc := range map[string]struct {
		fixture
		fallback fallbackFunc
		want     float64
	}{
		"thread":            {thread.build(t, command.Config{}), cached, 2},
		"semaphore":         {semaphore.build(t, command.Config{}), cached, 1},
		"open":              {tripped, cached, 0},
		"open, no fallback": {tripped, nil, 0},
		"forced open":       {semaphore.build(t, forcedOpen), cached, 0},
	} {
		got := testing.AllocsPerRun(500, func() { _, _ = command.Execute(bg, tc.Command, healthy, tc.fallback) })
		assert.Equal(t, tc.want, got, name)
	}
}

func TestAllocationsPerCallOverANetwork(t *testing.T) {
	request, cancel := context.WithTimeout(bg, time.Hour)
	defer cancel()
	for m, most := range map[mode]float64{modes[0]: 9, modes[2]: 10} {
		c := m.build(t, command.Config{}).Command
		got := testing.AllocsPerRun(500, func() { _, _ = command.Execute(request, c, watchful, cached) })
		assert.LessOrEqual(t, got, most, m.name)
	}
}
