package main

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/threadpool/threadpool/internal/testproc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEveryAcceptedMessageIsProcessedAtSIGTERM(t *testing.T) {
	example := testproc.Start(t, ".")
	example.Await(`processed.*"message": 10,`)
	output := example.Terminate()

	totals := regexp.MustCompile(`accepted=(\d+) processed=(\d+)`).FindStringSubmatch(output)
	require.NotNil(t, totals, output)
	assert.Equal(t, totals[1], totals[2])
	assert.Equal(t, totals[1], fmt.Sprint(strings.Count(output, "processed\t{")))
	for n := range 5 {
		assert.Contains(t, output, fmt.Sprintf(`"worker": "consumer-queue-thread-%d"`, n))
	}
}
