package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// spread returns the median, the least and the greatest of a figure.
func spread(runs []result, figure func(result) float64) (median, least, greatest float64) {
	sorted := sortedBy(runs, figure)
	return figure(sorted[len(sorted)/2]), figure(sorted[0]), figure(sorted[len(sorted)-1])
}

func sortedBy(runs []result, figure func(result) float64) []result {
	return slices.SortedFunc(slices.Values(runs), func(a, b result) int { return cmp.Compare(figure(a), figure(b)) })
}

func perSecond(r result) float64  { return r.PerSecond }
func meanMillis(r result) float64 { return r.MeanMillis }

func table(all []comparison) string {
	var b strings.Builder
	b.WriteString("| Load | Contender | Tasks a second | Share of the best | Mean run time, ms |\n|---|---|--:|--:|--:|\n")
	for _, c := range all {
		best, _, _ := spread(c.runs[bestFixed], perSecond)
		load := c.load
		for _, name := range contenderNames {
			rate, leastRate, greatestRate := spread(c.runs[name], perSecond)
			took, leastTook, greatestTook := spread(c.runs[name], meanMillis)
			if name == bestFixed {
				name = fmt.Sprintf("%s (%d)", name, c.bestSize)
			}
			fmt.Fprintf(&b, "| %s | %s | %.0f (%.0f–%.0f) | %.0f%% | %.1f (%.1f–%.1f) |\n",
				load, name, rate, leastRate, greatestRate, 100*rate/best, took, leastTook, greatestTook)
			load = ""
		}
	}
	fmt.Fprintf(&b, "\nThe median and range of %d runs of %v each, cold start included; %s, %s/%s, %d processors.\n",
		*rounds, *lasts, runtime.Version(), runtime.GOOS, runtime.GOARCH, processors)
	return b.String()
}

const (
	tableBegins = "<!-- make sizingbench writes from here -->\n"
	tableEnds   = "<!-- to here -->\n"
)

func writeDocs(dir string, all []comparison) error {
	page := filepath.Join(dir, "sizing.md")
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(text), tableBegins)
	_, after, found := strings.Cut(rest, tableEnds)
	if !found {
		return fmt.Errorf("%s lacks the lines %q and %q", page, tableBegins, tableEnds)
	}
	if err := os.WriteFile(page, []byte(before+tableBegins+table(all)+tableEnds+after), 0o644); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "sizing.svg"), []byte(chart(all)), 0o644)
}

// The layout of the chart, in pixels.
const (
	panelWidth, plotWidth = 290, 235
	plotLeft, plotTop     = 42, 66
	plotHeight            = 190
	chartHeight           = plotTop + plotHeight + 34
)

var strokes = map[string]string{
	adaptive:  `stroke="#0b62d6" stroke-width="2"`,
	failsafe:  `stroke="#c25e00" stroke-width="1.5"`,
	bestFixed: `stroke="#333" stroke-dasharray="4 3"`,
}

// chart draws the limit over time, with a panel for each load.
func chart(all []comparison) string {
	var b strings.Builder
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#333">
<title>How many tasks may run at once, over time</title>
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="10" y="22" font-size="14" font-weight="bold">How many tasks may run at once</text>
`, len(all)*panelWidth, chartHeight)
	for i, name := range []string{adaptive, failsafe, bestFixed} {
		x := panelWidth + plotLeft + 150*i
		fmt.Fprintf(&b, "<path d=\"M%d 18h24\" %s/><text x=\"%d\" y=\"22\">%s</text>\n", x, strokes[name], x+30, name)
	}
	for i, c := range all {
		fmt.Fprintf(&b, "<g transform=\"translate(%d %d)\">\n%s</g>\n", i*panelWidth+plotLeft, plotTop, panel(c))
	}
	return b.String() + "</svg>\n"
}

// panel draws each contender's median run, on a logarithmic scale from 1 to the ceiling.
func panel(c comparison) string {
	x := func(seconds float64) float64 { return plotWidth * seconds / lasts.Seconds() }
	y := func(limit int) float64 { return plotHeight * (1 - math.Log(float64(limit))/math.Log(ceiling)) }

	var b strings.Builder
	fmt.Fprintf(&b, "<text y=\"-12\" font-weight=\"bold\">%s</text>\n", c.load)
	for _, limit := range []int{1, 2, 5, 10, 20, 50, 100, 200, ceiling} {
		fmt.Fprintf(&b, "<path d=\"M0 %.1fh%d\" stroke=\"#e4e4e4\"/><text x=\"-6\" y=\"%.1f\" text-anchor=\"end\">%d</text>\n",
			y(limit), plotWidth, y(limit)+4, limit)
	}
	for third := range 4 {
		seconds := lasts.Seconds() * float64(third) / 3
		fmt.Fprintf(&b, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%.3g s</text>\n", x(seconds), plotHeight+20, seconds)
	}
	for _, name := range []string{bestFixed, failsafe, adaptive} {
		limits := sortedBy(c.runs[name], perSecond)[len(c.runs[name])/2].Limits
		fmt.Fprintf(&b, `<path fill="none" %s d="M0 %.1f`, strokes[name], y(limits[0].Limit))
		for i, at := range limits[1:] {
			if at.Limit != limits[i].Limit {
				fmt.Fprintf(&b, "H%.1fV%.1f", x(at.Seconds), y(at.Limit))
			}
		}
		fmt.Fprintf(&b, "H%d\"/>\n", plotWidth)
	}
	return b.String()
}
