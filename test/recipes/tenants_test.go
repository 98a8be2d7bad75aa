package recipes_test

import (
	"context"
	"errors"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
)

type Tenant struct {
	Pool    *executor.Pool
	Webhook *command.Command
}

func Join(pools *executor.Registry, id string) (*Tenant, error) {
	name := "tenant-" + id
	pool, err := pools.New(name, executor.Config{CorePoolSize: 4, QueueCapacity: 100})
	if err != nil {
		return nil, err
	}
	webhook, err := command.New(pools, name+".webhook", command.Config{Pool: name})
	if err != nil {
		return nil, errors.Join(err, Leave(context.Background(), pools, id))
	}
	return &Tenant{pool, webhook}, nil
}

func Leave(ctx context.Context, pools *executor.Registry, id string) error {
	return pools.Remove(ctx, "tenant-"+id)
}

func TestTenants(t *testing.T) {
	var pools *executor.Registry
	var endpoints *actuator.Handler
	s := openShop(t, poolfx.Actuator(actuator.Config{Expose: []string{"prometheus"}}), fx.Populate(&pools, &endpoints))
	metrics := func() string {
		reply := httptest.NewRecorder()
		endpoints.ServeHTTP(reply, httptest.NewRequest("GET", "http://localhost/actuator/prometheus", nil))
		return reply.Body.String()
	}

	acme, err := Join(pools, "acme")
	require.NoError(t, err)
	var ran atomic.Int32
	count := func(context.Context) error { ran.Add(1); return nil }
	for range 50 {
		require.NoError(t, acme.Pool.Execute(bg, count))
	}
	assert.Contains(t, metrics(), `name="tenant-acme"`)
	assert.Contains(t, metrics(), `name="tenant-acme.webhook"`)

	require.NoError(t, Leave(bg, pools, "acme"))
	assert.EqualValues(t, 50, ran.Load())
	assert.NotContains(t, metrics(), "acme")
	assert.ErrorIs(t, acme.Pool.Execute(bg, count), executor.ErrShutdown)

	acme, err = Join(pools, "acme")
	require.NoError(t, err)
	require.NoError(t, acme.Pool.Execute(bg, func(ctx context.Context) error { return s.store.Save(ctx, "7") }))
	s.requireSavesAtStop(t, 1)
}
