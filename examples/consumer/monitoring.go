package main

import (
	"fmt"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/poolfx"
)

// monitoring serves the actuator on a free loopback port. For a fixed one, set
// POOLFX_ACTUATOR_ADDR; to resize pools from the dashboard, POOLFX_ACTUATOR_TOKEN.
func monitoring() fx.Option {
	return fx.Options(
		poolfx.Actuator(actuator.Config{Addr: "127.0.0.1:0"}),
		fx.Invoke(func(lc fx.Lifecycle, h *actuator.Handler) {
			lc.Append(fx.StartHook(func() { fmt.Printf("dashboard: http://%s/actuator/dashboard\n", h.Addr()) }))
		}),
	)
}
