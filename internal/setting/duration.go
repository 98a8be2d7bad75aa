package setting

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	// Years and months are left out: they have no fixed length.
	isoDuration  = regexp.MustCompile(`^p([\d.]+d)?(?:t((?:[\d.]+[hms])+))?$`)
	durationTerm = regexp.MustCompile(`^(\d+(?:\.\d+)?|\.\d+) ?(\pL+) ?`)

	errNotDuration = errors.New("it must be a duration such as 200ms, 1m30s or PT90S")
)

// parseDuration reads what Go, Spring and people write: 1m30s, PT90S, 90 seconds.
func parseDuration(s string) (time.Duration, error) {
	if d, err := time.ParseDuration(s); err == nil && d >= 0 {
		return d, nil
	}
	if len(s) > 200 { // no duration needs more, and each term below costs a match
		return 0, errNotDuration
	}
	s = strings.TrimPrefix(strings.ToLower(s), "+")
	if n, err := strconv.ParseFloat(s, 64); err == nil && number.MatchString(s) && n >= 0 {
		if n == 0 {
			return 0, nil
		}
		return 0, fmt.Errorf("a duration needs a unit, as in %[1]vms or %[1]vs", n)
	}
	if strings.HasPrefix(s, "-") {
		return 0, errNegative
	}
	if iso := isoDuration.FindStringSubmatch(s); iso != nil {
		s = iso[1] + iso[2]
	}

	var total time.Duration
	for more := true; more; more = s != "" {
		term := durationTerm.FindStringSubmatch(s)
		if term == nil {
			return 0, errNotDuration
		}
		unit, times := durationUnit(term[2])
		if unit == "" {
			return 0, errNotDuration
		}
		d, err := time.ParseDuration(term[1] + unit)
		if err != nil || d > (math.MaxInt64-total)/times {
			return 0, errors.New("it must be less than 292 years")
		}
		total += d * times
		s = s[len(term[0]):]
	}
	return total, nil
}

// durationUnit returns a unit in terms of one that the time package knows.
func durationUnit(word string) (unit string, times time.Duration) {
	switch word {
	case "ns", "us", "µs", "μs":
		return word, 1
	case "ms", "millis", "millisecond", "milliseconds":
		return "ms", 1
	case "s", "sec", "secs", "second", "seconds":
		return "s", 1
	case "m", "min", "mins", "minute", "minutes":
		return "m", 1
	case "h", "hr", "hrs", "hour", "hours":
		return "h", 1
	case "d", "day", "days":
		return "h", 24
	}
	return "", 0
}
