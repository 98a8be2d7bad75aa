package executortest_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// spy is a test whose end and errors the real test controls.
type spy struct {
	testing.TB
	end    func()
	errors []any
}

func (s *spy) Cleanup(f func())  { s.end = f }
func (s *spy) Error(args ...any) { s.errors = append(s.errors, args...) }

func TestThePoolDrainsWhenTheTestEnds(t *testing.T) {
	for takes, wantErrors := range map[time.Duration]int{time.Second: 0, time.Hour: 1} {
		synctest.Test(t, func(t *testing.T) {
			test := &spy{TB: t}
			p := executortest.New(test, executor.Single())
			require.NoError(t, p.Execute(t.Context(), func(context.Context) error { time.Sleep(takes); return nil }))
			test.end()
			assert.Len(t, test.errors, wantErrors)
			require.NoError(t, p.AwaitTermination(t.Context()))
		})
	}
}
