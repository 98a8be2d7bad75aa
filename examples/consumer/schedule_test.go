package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/threadpool/threadpool/internal/testproc"
)

func TestTheEnvironmentRetimesTheReport(t *testing.T) {
	t.Setenv("POOLFX_SCHEDULES_REPORT_FIXEDRATE", "100ms")
	example := testproc.Start(t, ".")
	address := example.Await(dashboardLine)[2]
	example.Await(`report\s+\{"waiting": \d+, "done": [1-9]`)
	assert.Contains(t, fetch("http://"+address+"/actuator/scheduledtasks"), `"interval":100,`)
	assert.NotContains(t, example.Terminate(), "stop hook")
}
