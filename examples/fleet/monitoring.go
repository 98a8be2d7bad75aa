package main

import (
	"crypto/rand"
	"fmt"
	"os"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/poolfx"
)

// monitoring serves the actuator at addr, unless that is empty.
// Unless POOLFX_ACTUATOR_TOKEN is set, it makes up a token, and the link that it prints carries that.
func monitoring(addr string) fx.Option {
	cfg, fragment := actuator.Config{Addr: addr}, ""
	if os.Getenv("POOLFX_ACTUATOR_TOKEN") == "" {
		cfg.Token = rand.Text()
		fragment = "#token=" + cfg.Token
	}
	return fx.Options(
		poolfx.Actuator(cfg),
		fx.Invoke(func(lc fx.Lifecycle, h *actuator.Handler) {
			lc.Append(fx.StartHook(func() {
				if h.Addr() != "" {
					fmt.Printf("dashboard: http://%s/actuator/dashboard%s\n", h.Addr(), fragment)
				}
			}))
		}),
	)
}
