package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"runtime"
	"slices"
	"strings"
)

func printHeader(w io.Writer, rounds int) {
	fmt.Fprintf(w, "%s %s/%s, GOMAXPROCS %d, medians of %d rounds\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), rounds)
}

func printCase(w io.Writer, c benchCase, results map[string]figures) {
	fmt.Fprintf(w, "\n%s\n", c.name)
	for _, name := range c.contenders {
		fmt.Fprintf(w, "  %-16s", name)
		for _, unit := range slices.Sorted(maps.Keys(results[name])) {
			fmt.Fprintf(w, " %10.2f %s", results[name][unit], unit)
		}
		fmt.Fprintln(w)
	}
	for _, t := range c.targets {
		best := math.Inf(1)
		for _, peer := range t.peers {
			best = min(best, results[peer][t.unit])
		}
		ratio, verdict := results[t.subject][t.unit]/best, "met"
		if !(ratio <= t.limit) {
			verdict = "MISSED"
		}
		fmt.Fprintf(w, "  => %-6s %.2f (target %.2f)  %s of %s to %s\n",
			verdict, ratio, t.limit, t.unit, t.subject, strings.Join(t.peers, " or "))
	}
}
