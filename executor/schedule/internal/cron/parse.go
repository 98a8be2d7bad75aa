// Package cron reads cron expressions, and finds their times in a zone.
//
// go-cron does the parsing and the calendar's arithmetic. It has a dialect of its
// own, so each field is first checked and respelt to mean what it does in Spring or
// in crontab. It is never given a zone, because it repeats and misses times on
// the days when clocks change.
package cron

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	gocron "github.com/netresearch/go-cron"
)

const (
	maxLength = 512

	// The rarest date is 29 February on a given weekday. It comes every 28 years, but
	// after 40 across a year such as 2100, which has no leap day.
	searchYears = 41
)

var macros = map[string]string{
	"@YEARLY":   "0 0 0 1 1 *",
	"@ANNUALLY": "0 0 0 1 1 *",
	"@MONTHLY":  "0 0 0 1 * *",
	"@WEEKLY":   "0 0 0 * * 0",
	"@DAILY":    "0 0 0 * * *",
	"@MIDNIGHT": "0 0 0 * * *",
	"@HOURLY":   "0 0 * * * *",
}

// A field describes one position of an expression.
type field struct {
	name     string
	min, max int
	names    []string // of the values from 1
}

// The positions in an expression of six fields.
const (
	dayOfMonth = 3
	dayOfWeek  = 5
)

var fields = [...]field{
	{name: "second", max: 59},
	{name: "minute", max: 59},
	{name: "hour", max: 23},
	dayOfMonth: {name: "day of the month", min: 1, max: 31},
	{name: "month", min: 1, max: 12, names: strings.Fields("JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC")},
	dayOfWeek: {name: "day of the week", max: 7, names: strings.Fields("MON TUE WED THU FRI SAT SUN")},
}

// Parse reads an expression. Its errors do not repeat the whole text.
func Parse(text string) (*Expression, error) {
	words, err := split(text)
	if err != nil {
		return nil, err
	}
	crontab := len(words) == 5
	if crontab {
		words = slices.Insert(words, 0, "0")
	}
	anyDay := func(word string) bool { return word == "?" || word[0] == '*' }
	eitherDay := crontab && !anyDay(words[dayOfMonth]) && !anyDay(words[dayOfWeek])

	for position, word := range words {
		if words[position], err = respell(position, word, crontab); err != nil {
			return nil, fmt.Errorf("the %s is %q: %w", fields[position].name, word, err)
		}
	}
	const sixFields = gocron.Second | gocron.Minute | gocron.Hour | gocron.Dom | gocron.Month | gocron.Dow
	parsed, err := gocron.MustNewParser(sixFields | gocron.Extended).WithMaxSearchYears(searchYears).Parse(strings.Join(words, " "))
	if err != nil {
		return nil, err
	}
	e := &Expression{*parsed.(*gocron.SpecSchedule)}
	e.spec.Location, e.spec.DowOrDom = time.UTC, eitherDay
	if e.nextReading(time.Unix(0, 0)).IsZero() {
		return nil, errors.New("it never fires, since no date matches its day and month")
	}
	return e, nil
}

// split returns the five or six fields of an expression, in upper case.
func split(text string) ([]string, error) {
	if len(text) > maxLength {
		return nil, fmt.Errorf("it is longer than %d bytes", maxLength)
	}
	text = strings.ToUpper(strings.TrimSpace(text))
	if expansion, ok := macros[text]; ok {
		text = expansion
	}
	words := strings.Fields(text)
	switch {
	case text == "-": // how Spring turns a job off
		return nil, errors.New("to turn the job off, pause it")
	case strings.HasPrefix(text, "@EVERY"):
		return nil, errors.New("@every is not cron: use a fixed rate or a fixed delay")
	case strings.HasPrefix(text, "@"):
		return nil, errors.New("the macros are @yearly, @annually, @monthly, @weekly, @daily, @midnight and @hourly")
	case strings.HasPrefix(text, "TZ="), strings.HasPrefix(text, "CRON_TZ="):
		return nil, errors.New("the zone is a setting of its own: remove TZ= from the expression")
	case len(words) != 5 && len(words) != 6:
		return nil, fmt.Errorf("it needs six fields (second, minute, hour, day, month, weekday) or the last five, and has %d", len(words))
	}
	return words, nil
}

var (
	rangeSyntax      = regexp.MustCompile(`^(?:\*|(\w+)(?:-(\w+))?)(?:/(\d+))?$`)
	lastDaySyntax    = regexp.MustCompile(`^L(?:W|-(\d+))?$`)
	nearestDaySyntax = regexp.MustCompile(`^(\d+)W$`)
	nthWeekdaySyntax = regexp.MustCompile(`^(\d|[A-Z]{3})(?:L|#([1-5]))$`)
)

// respell translates one field, which is a list of items, for go-cron.
func respell(position int, word string, crontab bool) (_ string, err error) {
	if word == "?" && (position == dayOfMonth || position == dayOfWeek) {
		word = "*"
	}
	items := strings.Split(word, ",")
	for i, item := range items {
		switch {
		case position == dayOfMonth && strings.ContainsAny(item, "LW"):
			err = checkSpecialDay(item)
		case position == dayOfWeek && strings.ContainsAny(item, "L#"):
			items[i], err = respellNthWeekday(item)
		default:
			items[i], err = respellRange(position, item, crontab)
		}
		if err != nil {
			return "", err
		}
	}
	return strings.Join(items, ","), nil
}

// respellRange gives both ends of a value, range or step as numbers.
func respellRange(position int, item string, crontab bool) (string, error) {
	f, match := fields[position], rangeSyntax.FindStringSubmatch(item)
	if match == nil {
		return "", errors.New("write *, a value, a range such as 1-5 or a step such as */2, with commas between several")
	}
	from, to, every := match[1], match[2], match[3]
	first, last, step := f.min, f.max, 1
	var err error
	if every != "" {
		if step, err = strconv.Atoi(every); err != nil || step == 0 {
			return "", errors.New("a step must be a positive whole number")
		}
	}
	if from != "" {
		if first, err = f.value(from); err != nil {
			return "", err
		}
	}
	if to != "" {
		if last, err = f.value(to); err != nil {
			return "", err
		}
	}
	if position == dayOfWeek {
		first, last = placeSunday(from, to, first, last, crontab)
	}
	if from != "" && to == "" && every == "" {
		last = first
	}

	switch {
	case first > last:
		return "", errors.New("a range cannot run backwards: write it as two, with a comma between")
	case step > last-first: // go-cron refuses such a step
		return strconv.Itoa(first), nil
	}
	return fmt.Sprintf("%d-%d/%d", first, last, step), nil
}

// placeSunday decides where a range of weekdays begins and ends. Sunday is both 0 and
// 7. Spring's week begins with Monday, and crontab's with Sunday, which matters to a step.
func placeSunday(from, to string, first, last int, crontab bool) (int, int) {
	switch {
	case !crontab && from == "":
		first = 1
	case !crontab && first == 7 && to != "":
		first = 0
	case crontab && from == "SUN":
		if first = 0; to == "SUN" {
			last = 0
		}
	}
	return first, last
}

// value reads a number or a name.
func (f field) value(text string) (int, error) {
	if i := slices.Index(f.names, text); i >= 0 {
		return i + 1, nil
	}
	if n, err := strconv.Atoi(text); err == nil && n >= f.min && n <= f.max {
		return n, nil
	}
	if f.names != nil {
		return 0, fmt.Errorf("a value must be from %d to %d, or a name such as %s", f.min, f.max, f.names[0])
	}
	return 0, fmt.Errorf("a value must be from %d to %d", f.min, f.max)
}

// checkSpecialDay checks L, L-3, LW and 15W, which go-cron spells as Spring does.
func checkSpecialDay(item string) error {
	if match := lastDaySyntax.FindStringSubmatch(item); match != nil {
		if n, _ := strconv.Atoi(match[1]); match[1] != "" && (n < 1 || n > 27) {
			return errors.New("the offset after L must be from -1 to -27, so that every month has the day")
		}
		return nil
	}
	match := nearestDaySyntax.FindStringSubmatch(item)
	if match == nil {
		return errors.New("write L for the last day, L-3 for three days before it, LW for the last weekday, or 15W for the weekday nearest the 15th")
	}
	day, err := fields[dayOfMonth].value(match[1])
	if day == 31 {
		return errors.New("31W is not supported: write LW for the last weekday of the month")
	}
	return err
}

// respellNthWeekday translates FRI#2, the second Friday, and FRIL, the last.
func respellNthWeekday(item string) (string, error) {
	match := nthWeekdaySyntax.FindStringSubmatch(item)
	if match == nil {
		return "", errors.New("write FRIL or 5L for the month's last Friday, and FRI#1 to FRI#5 for the others")
	}
	day, err := fields[dayOfWeek].value(match[1])
	return fmt.Sprintf("%d#%s", day, cmp.Or(match[2], "L")), err
}
