package main

import (
	"fmt"
	"iter"
	"strings"
)

// figures are a measurement's results, by unit.
type figures map[string]float64

const (
	ns        = "ns/op"
	allocs    = "allocs/op"
	p50       = "ns p50"
	worstWait = "ms worst wait"
	peakMB    = "MB peak"
	bytesEach = "B/item"
	cpuMs     = "ms CPU"
)

type benchCase struct {
	name       string
	n          int // operations in one measurement
	contenders []string
	measure    func(contender string, n int) figures
	targets    []target
}

// A target bounds the ratio of a subject to the best of some peers. With no peers, it
// bounds the subject's own figure.
type target struct {
	label         string // of its row in the docs
	limit         float64
	unit, subject string
	peers         []string
	isMinor       bool // it helps nobody to choose, so the docs have it only if it is missed
}

func atMost(label string, limit float64, unit, subject string, peers ...string) target {
	return target{label: label, limit: limit, unit: unit, subject: subject, peers: peers}
}

func (t target) minor() target {
	t.isMinor = true
	return t
}

// A section is the cases that share a table in the docs.
type section struct {
	name  string
	cases []benchCase
}

func casesOf(sections []section) iter.Seq[benchCase] {
	return func(yield func(benchCase) bool) {
		for _, s := range sections {
			for _, c := range s.cases {
				if !yield(c) {
					return
				}
			}
		}
	}
}

// These sections have a column for each load, which ends the name of each of their cases.
const (
	tinySection    = "tiny"
	optionsSection = "options"
)

// smallAndLarge are the loads of the cases that do not use the whole grid.
var smallAndLarge = []load{{producers: 1, workers: 2}, {producers: 8, workers: 64}}

func allSections(grid string) ([]section, error) {
	var tiny []benchCase
	for cell := range strings.SplitSeq(grid, ",") {
		var l load
		if _, err := fmt.Sscanf(cell, "%d:%d", &l.producers, &l.workers); err != nil || min(l.producers, l.workers) < 1 {
			return nil, fmt.Errorf("-grid has %q: want producers:workers, such as 8:64", cell)
		}
		tiny = append(tiny, tinyCases(l)...)
	}
	return []section{
		{tinySection, tiny},
		{"tasks", append(taskCases(), rateCase())},
		{"commands", commandCases()},
		{optionsSection, append(optionCases(), tracingCase(), releaseCase())},
		{"bulk", append(groupCases(), batchCases()...)},
		{"feeds", feedCases()},
		{"growth", append(growthCases(), idleJobsCase())},
	}, nil
}

func tinyCases(l load) []benchCase {
	const n = 500_000
	libraries := []string{pond, gopool, ants}
	tiny := benchCase{
		"tiny " + l.String(), n, []string{ours, untimed, channel, instrumented, pond, gopool, ants, errGroup}, l.measure,
		[]target{
			atMost("To the best library", 0.9, ns, ours, libraries...),
			atMost("To the bare channel", 2, ns, ours, channel),
		},
	}
	if l.producers > 8 {
		l.timeWaits = true
		return []benchCase{tiny, {"waits " + l.String(), n, []string{ours, channel}, l.measure, []target{
			atMost("Longest wait to submit, to the bare channel", 2, worstWait, ours, channel),
		}}}
	}
	tiny.targets = append(tiny.targets,
		atMost("To channel and Prometheus", 0.5, ns, ours, instrumented),
		atMost("Untimed, to the best library", 0.6, ns, untimed, libraries...),
		atMost("Untimed, to the bare channel", 1.2, ns, untimed, channel),
	)
	l.withValues = true
	return []benchCase{tiny, {"values " + l.String(), n, append([]string{ours}, libraries...), l.measure, []target{
		atMost("With a request's context, to the best library", 1, ns, ours, libraries...),
	}}}
}

func taskCases() (cases []benchCase) {
	for _, l := range smallAndLarge {
		cases = append(cases, busyCase(l, 1, 1.12), busyCase(l, 10, 1.03))
	}
	return append(cases,
		benchCase{"1 ms sleep", 300_000, []string{ours, ants}, sleepers, []target{
			atMost("1 ms sleeps, hand-off, up to 10,000 workers", 1, ns, ours, ants),
			atMost("Their peak memory", 1, peakMB, ours, ants),
		}},
		benchCase{"real submit then get", 100_000, []string{ours, pond}, roundTrips(realCall), []target{
			atMost("`Submit` then `Get`, real call", 0.55, p50, ours, pond),
		}},
		benchCase{"bare submit then get", 100_000, []string{ours, goroutine, pond}, roundTrips(bareCall), []target{
			atMost("`Submit` then `Get`, bare call", 0.6, p50, ours, pond),
			atMost("The same", 1.5, p50, ours, goroutine),
		}},
		benchCase{"rejection", 1_000_000, []string{ours}, rejections, nil},
	)
}

func busyCase(l load, micros int, limit float64) benchCase {
	l.spins = micros * *spins
	return benchCase{
		fmt.Sprintf("%d µs %s", micros, l), 400_000 / micros, []string{ours, channel, pond, gopool, ants}, l.measure,
		[]target{atMost(fmt.Sprintf("%d µs tasks, %s", micros, l), limit, ns, ours, channel)},
	}
}

const (
	againstRelease = "release 1:2"
	released       = "the last release"
)

// releaseCase measures one of its contenders with another build of this program: see measureInChild.
func releaseCase() benchCase {
	return benchCase{againstRelease, 500_000, []string{ours, released}, smallAndLarge[0].measure, []target{
		atMost("No options, to the last release", 1, ns, ours, released),
	}}
}
