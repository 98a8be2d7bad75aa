package actuator

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// A zap logger has one level, so there is one logger.
const rootLogger = "ROOT"

// Spring's levels, and what each is in zap.
var (
	levelNames = []string{"OFF", "FATAL", "ERROR", "WARN", "INFO", "DEBUG", "TRACE"}
	zapLevels  = []zapcore.Level{zap.FatalLevel + 1, zap.DPanicLevel, zap.ErrorLevel, zap.WarnLevel, zap.InfoLevel, zap.DebugLevel, zap.DebugLevel - 1}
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

type loggers struct {
	level   zap.AtomicLevel
	initial zapcore.Level
	log     *zap.Logger
}

func (h *Handler) loggers() route {
	if h.level == (zap.AtomicLevel{}) {
		return route{}
	}
	l := loggers{h.level, h.level.Level(), h.log}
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

func levelName(level zapcore.Level) string {
	return levelNames[slices.IndexFunc(zapLevels, func(l zapcore.Level) bool { return l <= max(level, zap.DebugLevel-1) })]
}

func (l loggers) view() loggerView {
	name := levelName(l.level.Level())
	return loggerView{name, name}
}

func (l loggers) list(w http.ResponseWriter, r *http.Request) {
	reply(w, r, http.StatusOK, loggersView{Levels: levelNames, Loggers: map[string]loggerView{rootLogger: l.view()}})
}

func (l loggers) show(w http.ResponseWriter, r *http.Request) { reply(w, r, http.StatusOK, l.view()) }

func (l loggers) change(w http.ResponseWriter, r *http.Request) {
	from := l.level.Level()
	to, err := l.postedLevel(r)
	if err != nil {
		fail(w, r, http.StatusBadRequest, err.Error())
		return
	}
	l.level.SetLevel(min(from, to)) // log under whichever shows more
	l.log.Warn("log level changed through the actuator",
		zap.String("from", levelName(from)), zap.String("to", levelName(to)), zap.String("client", r.RemoteAddr))
	l.level.SetLevel(to)
	w.WriteHeader(http.StatusNoContent)
}

// postedLevel returns the initial level for a body with none, or with null.
func (l loggers) postedLevel(r *http.Request) (zapcore.Level, error) {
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
			level = zapLevels[i]
		}
		return nil
	})
	return level, err
}
