package main

import (
	"context"
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/internal/testproc"
	"github.com/threadpool/threadpool/test/postgres"
)

func TestTheReportSaysWhatWasMeasured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sleep := func(context.Context) error { time.Sleep(999 * time.Millisecond); return nil }
		c := comparison{load: "Sleep", bestSize: 16, runs: map[string][]result{}}
		for name, who := range contendersFor(c.bestSize) {
			r, err := measure(t.Context(), who, sleep, *lasts)
			require.NoError(t, err)
			c.runs[name] = []result{r}
		}

		dir := t.TempDir()
		page := filepath.Join(dir, "sizing.md")
		require.NoError(t, os.WriteFile(page, []byte("above\n"+tableBegins+"old\n"+tableEnds+"below\n"), 0o600))
		require.NoError(t, writeDocs(dir, []comparison{c}))
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		assert.Equal(t, "above\n"+tableBegins+table([]comparison{c})+tableEnds+"below\n", string(text))
		assert.Contains(t, string(text), "| Fixed at 8 | 8 (8–8) | 50% | 999.0 (999.0–999.0) |")
		assert.NoError(t, xml.Unmarshal([]byte(chart([]comparison{c})), new(struct{})))
	})
}

func TestAFailedTaskSpoilsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refused := errors.New("refused")
		_, err := measure(t.Context(), fixed(2), func(context.Context) error { return refused }, time.Second)
		assert.ErrorIs(t, err, refused)
	})
}

func TestEachLoadRuns(t *testing.T) {
	testproc.Slow(t)
	for _, l := range loads {
		t.Run(l.name, func(t *testing.T) {
			if l.name == "PostgreSQL" && postgres.Programs() == "" {
				testproc.Tool(t, "initdb")
			}
			task, stop, err := l.start(t.Context())
			require.NoError(t, err)
			assert.NoError(t, task(t.Context()))
			assert.NoError(t, stop())
		})
	}
}
