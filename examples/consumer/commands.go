package main

import "go.uber.org/fx"

func commands() fx.Option { return fx.Options() }
