package setting

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// Rate is the syntax of a number for each second, which may be written with a unit: 50, 50/s or 100/m.
var Rate = Syntax[float64]{
	Form:   Form{Type: TypeRate},
	Parse:  parseRate,
	Format: func(rate float64) string { return strconv.FormatFloat(rate, 'f', -1, 64) },
}

var secondsIn = map[string]float64{
	"s": 1, "sec": 1, "second": 1,
	"m": 60, "min": 60, "minute": 60,
	"h": 3600, "hour": 3600,
}

func parseRate(s string) (float64, error) {
	count, unit, hasUnit := strings.Cut(s, "/")
	count, seconds := strings.TrimSpace(count), 1.0
	if hasUnit {
		seconds = secondsIn[strings.ToLower(strings.TrimSpace(unit))]
	}
	if !number.MatchString(count) || seconds == 0 {
		return 0, errors.New("it must be a number for each second, or have a unit as in 50/s, 100/m or 1000/h")
	}
	switch n, _ := strconv.ParseFloat(strings.ReplaceAll(count, "_", ""), 64); {
	case n < 0:
		return 0, errNegative
	case math.IsInf(n, 0):
		return 0, errors.New("it is too large: write 0 for no limit")
	default:
		return n / seconds, nil
	}
}
