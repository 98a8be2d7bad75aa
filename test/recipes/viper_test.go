package recipes_test

import (
	"os"
	"testing"
	"time"

	"github.com/spf13/viper"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
)

func NewViper() (*viper.Viper, error) {
	v := viper.New()
	v.SetConfigFile("shop.yaml")
	return v, v.ReadInConfig()
}

var Settings = fx.Options(
	fx.Provide(NewViper),
	poolfx.PoolFrom("orders", func(v *viper.Viper) executor.Config {
		return executor.Config{CorePoolSize: v.GetInt("orders.workers"), QueueCapacity: v.GetInt("orders.queue")}
	}),
	poolfx.CommandFrom("bank", func(v *viper.Viper) command.Config {
		return command.Config{Pool: "orders", Timeout: v.GetDuration("bank.timeout")}
	}),
)

func TestViper(t *testing.T) {
	t.Chdir(t.TempDir())
	assert.ErrorContains(t, fx.New(fx.NopLogger, poolfx.Module, Settings).Err(), "shop.yaml")

	require.NoError(t, os.WriteFile("shop.yaml", []byte("{orders: {workers: 3, queue: 40}, bank: {timeout: 1m}}"), 0o600))
	t.Setenv("POOLFX_EXECUTORS_ORDERS_QUEUECAPACITY", "500")
	var in struct {
		fx.In
		Orders *executor.Pool   `name:"orders"`
		Bank   *command.Command `name:"bank"`
	}
	app := fx.New(fx.NopLogger, poolfx.Module, Settings, fx.Populate(&in))
	require.NoError(t, app.Start(bg))
	assert.Equal(t, 3, in.Orders.Config().CorePoolSize)
	assert.Equal(t, 500, in.Orders.Config().QueueCapacity)
	assert.Equal(t, time.Minute, in.Bank.Config().Timeout)
	require.NoError(t, app.Stop(bg))
}
