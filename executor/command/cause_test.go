package command_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor/command"
)

func TestARefusalSaysWhatOpenedTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := modes[2].build(t, command.Config{Breaker: command.BreakerConfig{MinRequests: 4}})
		fail := func(err error) error { return f.try(func(context.Context) (string, error) { return "", err }) }
		for range 10 {
			require.ErrorIs(t, fail(command.BadRequest(errors.New("no such user"))), command.ErrBadRequest)
		}
		for _, err := range []error{errDown, errDown, errDown, errors.New("a rarer one")} {
			require.Equal(t, err, fail(err))
		}
		refusal := f.try(healthy)
		assert.ErrorContains(t, refusal, "circuit breaker is open: calls were failing with: "+errDown.Error())
		assert.NotErrorIs(t, refusal, errDown)

		time.Sleep(time.Minute)
		require.Error(t, fail(errors.New("bad certificate")))
		assert.ErrorContains(t, f.try(healthy), "failing with: bad certificate")

		require.NoError(t, f.Reconfigure(func(c *command.Config) { c.Breaker.ForceOpen = true }))
		assert.ErrorContains(t, f.try(healthy), "circuit breaker is open: it is forced open")
	})
}
