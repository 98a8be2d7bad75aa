package actuator

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"slices"
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// A logger of zap or slog has one level, so there is one logger.
const rootLogger = "ROOT"

// Spring's levels, and what each is in zap and in slog.
var (
	levelNames = []string{"OFF", "FATAL", "ERROR", "WARN", "INFO", "DEBUG", "TRACE"}
	zapLevels  = []zapcore.Level{zap.FatalLevel + 1, zap.DPanicLevel, zap.ErrorLevel, zap.WarnLevel, zap.InfoLevel, zap.DebugLevel, zap.DebugLevel - 1}
	slogLevels = []slog.Level{math.MaxInt32, slog.LevelError + 4, slog.LevelError, slog.LevelWarn, slog.LevelInfo, slog.LevelDebug, slog.LevelDebug - 4}
)

type loggerView struct {
	ConfiguredLevel string `json:"configuredLevel"`
	EffectiveLevel  string `json:"effectiveLevel"`
}

type loggersView struct {
	Levels  []string              `json:"levels"`
	Loggers map[string]loggerView `json:"loggers"`
	Groups  struct{}              `json:"groups"`
}

// loggers serves the endpoint for one library's type of level. Lower levels show more.
type loggers[L zapcore.Level | slog.Level] struct {
	levels  []L // for each of levelNames
	get     func() L
	set     func(L)
	initial L
	log     *zap.Logger
}

func (h *Handler) loggers() route {
	switch {
	case h.slogLevel != nil:
		return loggers[slog.Level]{slogLevels, h.slogLevel.Level, h.slogLevel.Set, h.slogLevel.Level(), h.log}.route()
	case h.level != zap.AtomicLevel{}:
		return loggers[zapcore.Level]{zapLevels, h.level.Level, h.level.SetLevel, h.level.Level(), h.log}.route()
	}
	return route{}
}

func (l loggers[L]) route() route {
	return route{read: l.list, readItem: onlyRoot(l.show), writeItem: onlyRoot(l.change), item: "name"}
}

func onlyRoot(handle http.HandlerFunc) itemHandler {
	return func(w http.ResponseWriter, r *http.Request, name string) {
		if !strings.EqualFold(name, rootLogger) {
			fail(w, r, http.StatusNotFound, fmt.Sprintf("no logger is named %q: the only one is %s", name, rootLogger))
			return
		}
		handle(w, r)
	}
}

func (l loggers[L]) name(level L) string {
	level = max(level, slices.Min(l.levels))
	return levelNames[slices.IndexFunc(l.levels, func(named L) bool { return named <= level })]
}

func (l loggers[L]) view() loggerView {
	name := l.name(l.get())
	return loggerView{name, name}
}

func (l loggers[L]) list(w http.ResponseWriter, r *http.Request) {
	reply(w, r, http.StatusOK, loggersView{Levels: levelNames, Loggers: map[string]loggerView{rootLogger: l.view()}})
}

func (l loggers[L]) show(w http.ResponseWriter, r *http.Request) {
	reply(w, r, http.StatusOK, l.view())
}

func (l loggers[L]) change(w http.ResponseWriter, r *http.Request) {
	from := l.get()
	to, err := l.postedLevel(r)
	if err != nil {
		fail(w, r, http.StatusBadRequest, err.Error())
		return
	}
	l.set(min(from, to)) // log under whichever shows more
	l.log.Warn("log level changed through the actuator",
		zap.String("from", l.name(from)), zap.String("to", l.name(to)), zap.String("client", r.RemoteAddr))
	l.set(to)
	w.WriteHeader(http.StatusNoContent)
}

// postedLevel returns the initial level for a body with none, or with null.
func (l loggers[L]) postedLevel(r *http.Request) (L, error) {
	level := l.initial
	err := readObject(r, func(path string, value json.Token) error {
		name, isString := value.(string)
		switch i := slices.Index(levelNames, strings.ToUpper(name)); {
		case !strings.EqualFold(path, "configuredLevel"):
			return fmt.Errorf("unknown field %q: the only one is configuredLevel", path)
		case value == nil:
			level = l.initial
		case !isString:
			return wrongType(path, "a string", value)
		case i < 0:
			return fmt.Errorf("unknown level %q: use one of %s", name, strings.Join(levelNames, ", "))
		default:
			level = l.levels[i]
		}
		return nil
	})
	return level, err
}
