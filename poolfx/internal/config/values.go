package config

import (
	"errors"
	"fmt"
	"math"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

// A syntax reads and writes one kind of value. parse accepts what format
// returns, and its errors do not repeat the text.
type syntax[V any] struct {
	parse  func(string) (V, error)
	format func(V) string
}

var (
	text      = syntax[string]{func(s string) (string, error) { return s, nil }, func(s string) string { return s }}
	hostPort  = syntax[string]{parseHostPort, text.format}
	token     = syntax[string]{parseToken, text.format}
	list      = syntax[[]string]{parseList, func(items []string) string { return strings.Join(items, ",") }}
	boolean   = syntax[bool]{parseBool, strconv.FormatBool}
	count     = syntax[int]{parseCount, strconv.Itoa}
	percent   = syntax[int]{parsePercent, strconv.Itoa}
	capacity  = syntax[int]{parseCapacity, formatCapacity}
	duration  = syntax[time.Duration]{parseDuration, time.Duration.String}
	policy    = syntax[executor.Policy]{parsePolicy, executor.Policy.String}
	isolation = syntax[command.Isolation]{parseIsolation, command.Isolation.String}
)

// positive is s for a field whose zero stands for a default. Whoever writes 0
// in a file means zero, and would silently get something else.
func positive[V int | time.Duration](s syntax[V]) syntax[V] {
	parse := func(text string) (V, error) {
		v, err := s.parse(text)
		if err == nil && v == 0 {
			err = errors.New("it must be more than 0: to use the code's value, remove the key")
		}
		return v, err
	}
	format := func(v V) string {
		if v == 0 {
			return "default" // only ever logged: no override is zero
		}
		return s.format(v)
	}
	return syntax[V]{parse, format}
}

func parseHostPort(s string) (string, error) {
	_, port, _ := net.SplitHostPort(s) // on an error, the port is empty
	if _, err := strconv.ParseUint(port, 10, 16); err != nil && s != "" {
		return "", errors.New(`it must be a host and a port, such as "127.0.0.1:8081", or ":8081" for every interface`)
	}
	return s, nil
}

func parseToken(s string) (string, error) {
	if _, err := actuator.New(executor.NewRegistry(), actuator.Config{Token: s}); err != nil {
		return "", errors.New("it must be printable ASCII with no spaces")
	}
	return s, nil
}

// parseList refuses an empty list, which the actuator takes for its default:
// whoever asks for no endpoint could get them all.
func parseList(s string) ([]string, error) {
	var items []string
	for item := range strings.SplitSeq(s, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	if len(items) == 0 {
		return nil, errors.New("it must name at least one endpoint, such as health: to use the code's value, remove the key")
	}
	return items, nil
}

func parseBool(s string) (bool, error) {
	switch s = strings.ToLower(s); {
	case slices.Contains([]string{"true", "yes", "on", "1"}, s):
		return true, nil
	case slices.Contains([]string{"false", "no", "off", "0"}, s):
		return false, nil
	}
	return false, errors.New("it must be true or false")
}

var (
	number    = regexp.MustCompile(`^[+-]?\d+(_\d+)*(\.\d+)?([eE][+-]?\d+)?$`)
	octal     = regexp.MustCompile(`^\+?0\d`)
	thousands = regexp.MustCompile(`^\+?[1-9]\d{0,2}([., ]\d{3})+$`)

	errNotWhole = errors.New("it must be a whole number")
	errNegative = errors.New("it must not be negative")
)

// parseCount also accepts 5.0 and 1e+06, which is how templating tools print
// whole numbers.
func parseCount(s string) (int, error) {
	switch {
	case thousands.MatchString(s):
		return 0, errors.New("it must be a whole number with no thousands separator")
	case !number.MatchString(s):
		return 0, errNotWhole
	case octal.MatchString(s):
		return 0, errors.New("some YAML tools read a leading zero as octal: remove it")
	}
	n, _ := strconv.ParseFloat(strings.ReplaceAll(s, "_", ""), 64) // out of range, it is infinite
	switch {
	case n < 0:
		return 0, errNegative
	case n != math.Trunc(n):
		return 0, errNotWhole
	case n > math.MaxInt32:
		return 0, fmt.Errorf("it must be at most %d", math.MaxInt32)
	}
	return int(n), nil
}

// parseCapacity refuses -1, which is hand-off to Hystrix and Spring, and
// unbounded to the executor.
func parseCapacity(s string) (int, error) {
	if strings.EqualFold(s, "unbounded") {
		return executor.Unbounded, nil
	}
	n, err := parseCount(s)
	if err != nil {
		return 0, fmt.Errorf("%w (write 0 for direct hand-off, or unbounded for no limit)", err)
	}
	return n, nil
}

func formatCapacity(n int) string {
	if n == executor.Unbounded {
		return "unbounded"
	}
	return strconv.Itoa(n)
}

func parsePolicy(s string) (p executor.Policy, _ error) {
	if p.UnmarshalText([]byte(s)) != nil {
		return 0, errors.New("it must be abort, caller-runs, discard, discard-oldest or block")
	}
	return p, nil
}

func parseIsolation(s string) (i command.Isolation, _ error) {
	if i.UnmarshalText([]byte(s)) != nil {
		return 0, errors.New("it must be thread or semaphore")
	}
	return i, nil
}

func parsePercent(s string) (int, error) {
	n, err := parseCount(strings.TrimSpace(strings.TrimSuffix(s, "%")))
	if err != nil || n < 1 || n > 100 {
		return 0, errors.New("it must be a whole number from 1 to 100")
	}
	return n, nil
}

var (
	// Years and months are left out: they have no fixed length.
	isoDuration  = regexp.MustCompile(`^p([\d.]+d)?(?:t((?:[\d.]+[hms])+))?$`)
	durationTerm = regexp.MustCompile(`^(\d+(?:\.\d+)?|\.\d+) ?(\pL+) ?`)

	errNotDuration = errors.New("it must be a duration such as 200ms, 1m30s or PT90S")
)

func parseDuration(s string) (time.Duration, error) {
	s = strings.TrimPrefix(strings.ToLower(s), "+")
	if n, err := strconv.ParseFloat(s, 64); err == nil && number.MatchString(s) && n >= 0 {
		if n == 0 {
			return 0, nil
		}
		return 0, fmt.Errorf("a duration needs a unit, as in %[1]sms or %[1]ss", clip(s))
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
