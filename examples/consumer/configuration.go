package main

import "go.uber.org/fx"

func configuration() fx.Option { return fx.Options() }
