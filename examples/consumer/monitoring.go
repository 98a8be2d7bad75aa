package main

import "go.uber.org/fx"

func monitoring() fx.Option { return fx.Options() }
