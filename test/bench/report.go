package main

import (
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"
)

// A run has each contender's medians over the rounds, for one case.
type run map[string]figures

// results has the runs of each case, by its name.
type results map[string][]run

func setting(rounds int) string {
	return fmt.Sprintf("%s on %s/%s with %d processors, %d rounds a run",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), rounds)
}

// bestPeer returns the lowest figure among the target's peers, or 1 if it has none.
func (t target) bestPeer(r run) float64 {
	if len(t.peers) == 0 {
		return 1
	}
	best := r[t.peers[0]][t.unit]
	for _, peer := range t.peers {
		best = min(best, r[peer][t.unit])
	}
	return best
}

func (t target) ratio(r run) float64 { return r[t.subject][t.unit] / t.bestPeer(r) }

// metBy reports whether every one of the runs meets the target.
func (t target) metBy(runs ...run) bool {
	return !slices.ContainsFunc(runs, func(r run) bool { return !(t.ratio(r) <= t.limit) }) // NaN is a miss
}

func printRun(w io.Writer, c benchCase, r run) {
	fmt.Fprintf(w, "\n%s\n", c.name)
	for _, name := range c.contenders {
		fmt.Fprintf(w, "  %-18s", name)
		for _, unit := range slices.Sorted(maps.Keys(r[name])) {
			fmt.Fprintf(w, " %10.2f %s", r[name][unit], unit)
		}
		fmt.Fprintln(w)
	}
	for _, t := range c.targets {
		verdict, peers := "met", ""
		if !t.metBy(r) {
			verdict = "MISSED"
		}
		if len(t.peers) > 0 {
			peers = " to " + strings.Join(t.peers, " or ")
		}
		fmt.Fprintf(w, "  => %-6s %.2f (target %.2f)  %s of %s%s\n", verdict, t.ratio(r), t.limit, t.unit, t.subject, peers)
	}
}
