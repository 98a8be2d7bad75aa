package poolfx

import (
	"errors"
	"log/slog"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/poolfx/internal/installed"
	"github.com/threadpool/threadpool/poolfx/internal/telemetry"
)

// Slog makes poolfx, the actuator and natsfx log to the app's *slog.Logger, even if it
// has a *zap.Logger too. If the app also provides a *slog.LevelVar, the actuator's
// loggers endpoint reads and sets that. Without a *slog.Logger, fx.New fails.
//
// The logger is built before the pools, so it cannot inject one. That is why poolfx
// does not ask for it unless told to.
//
// Each line has the attribute "logger", which is "poolfx" or "natsfx". A field that has
// the name of one of slog's own, such as "source", gets the prefix "poolfx.". Only the hint
// at a misspelt name, when fx.New fails, still goes to standard error.
var Slog = fx.Options(installed.Require("poolfx.Slog"), fx.Provide(chooseSlog))

type slogParams struct {
	fx.In
	Log   *slog.Logger   `optional:"true"`
	Level *slog.LevelVar `optional:"true"`
}

// slogChoice has a note in its tag because fx prints that if the logger is on a cycle.
type slogChoice = struct {
	fx.Out
	Slog telemetry.Slog `group:"poolfx.slog" note:"poolfx.Slog builds the logger before the pools: the logger cannot inject a pool"`
}

func chooseSlog(in slogParams) (slogChoice, error) {
	if in.Log == nil {
		return slogChoice{}, errors.New("poolfx.Slog needs a *slog.Logger: provide one, and all that its constructor injects, " +
			"or add fx.Supply(slog.Default())")
	}
	return slogChoice{Slog: telemetry.Slog{Log: in.Log, Level: in.Level}}, nil
}
