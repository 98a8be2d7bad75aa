package main

import (
	"fmt"
	"slices"
	"strings"
)

// tables returns the docs' Markdown, by the name of the place where each piece goes.
func tables(sections []section, all results) map[string]string {
	pieces := map[string]string{}
	for _, s := range sections {
		switch s.name {
		case tinySection:
			pieces["tiny times"], pieces["tiny ratios"] = tinyTimes(s, all), ratiosByLoad(s, all)
		case optionsSection:
			pieces[s.name] = ratiosByLoad(s, all)
		default:
			pieces[s.name] = listOfTargets(s, all)
		}
	}
	pieces["headline"] = headline(sections, all)
	return pieces
}

func listOfTargets(s section, all results) string {
	var t table
	for _, c := range s.cases {
		for _, target := range c.targets {
			if !target.isMinor || !target.metBy(all[c.name]...) {
				t.addTarget(target, all[c.name])
			}
		}
	}
	return t.markdown("Case", "poolfx", "Against", "Ratio", "Target")
}

// headline is the README's table.
func headline(sections []section, all results) string {
	rows := []struct{ label, caseName, subject, against string }{
		{"A tiny task, 1 producer and 2 workers", "tiny 1:2", ours, "the best of pond, gopool and ants"},
		{"A tiny task, 8 producers and 64 workers", "tiny 8:64", ours, "the same"},
		{"A real call through a command", realCommand, thread, "hystrix-go"},
	}
	var t table
	for _, row := range rows {
		for c := range casesOf(sections) {
			if c.name == row.caseName {
				target := c.targets[slices.IndexFunc(c.targets, func(t target) bool { return t.subject == row.subject })]
				t.add(row.label, target.subjectFigure(all[c.name]), target.ratioRange(all[c.name])+" of "+row.against)
			}
		}
	}
	return t.markdown("Case", "Time", "Ratio: median (range) of the runs")
}

// cellOf returns the producers:workers that end a case's name.
func cellOf(c benchCase) string { return c.name[strings.LastIndex(c.name, " ")+1:] }

func tinyTimes(s section, all results) string {
	var t table
	header := []string{""}
	for _, c := range s.cases {
		if strings.HasPrefix(c.name, "tiny") {
			header = append(header, cellOf(c))
			for _, name := range c.contenders {
				t.set(name, len(header)-1, number(medianOf(all[c.name], func(r run) float64 { return r[name][ns] })))
			}
		}
	}
	return t.markdown(header...)
}

func ratiosByLoad(s section, all results) string {
	var t table
	header := []string{"Ratio", "Target"}
	for _, c := range s.cases {
		if !slices.Contains(header, cellOf(c)) {
			header = append(header, cellOf(c))
		}
		for _, target := range c.targets {
			t.set(target.label, 1, fmt.Sprint(target.limit))
			t.set(target.label, slices.Index(header, cellOf(c)), target.verdict(all[c.name]))
		}
	}
	return t.markdown(header...)
}

func medianOf(runs []run, figure func(run) float64) float64 { return median(sortedOf(runs, figure)) }

func sortedOf(runs []run, figure func(run) float64) (values []float64) {
	for _, r := range runs {
		values = append(values, figure(r))
	}
	slices.Sort(values)
	return values
}

// number writes a figure with about three digits, or all of a larger one's.
func number(f float64) string {
	if f < 100 {
		return fmt.Sprintf("%.3g", f)
	}
	return fmt.Sprintf("%.0f", f)
}

func (t target) withUnit(f float64) string {
	short, _, _ := strings.Cut(strings.Fields(t.unit)[0], "/")
	return number(f) + " " + short
}

func (t target) subjectFigure(runs []run) string {
	return t.withUnit(medianOf(runs, func(r run) float64 { return r[t.subject][t.unit] }))
}

func (t target) ratioRange(runs []run) string {
	ratios := sortedOf(runs, t.ratio)
	return fmt.Sprintf("%.2f (%.2f–%.2f)", median(ratios), ratios[0], ratios[len(ratios)-1])
}

func (t target) verdict(runs []run) string { return t.boldIfMissed(t.ratioRange(runs), runs) }

func (t target) boldIfMissed(text string, runs []run) string {
	if t.metBy(runs...) {
		return text
	}
	return "**" + text + "**"
}

// A table is rows of cells, the first of which is the row's label.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

func (t *table) addTarget(target target, runs []run) {
	if len(target.peers) == 0 {
		t.add(target.label, target.boldIfMissed(target.subjectFigure(runs), runs), "", "", target.withUnit(target.limit))
		return
	}
	peer := strings.Join(target.peers, " or ") + ", " + target.withUnit(medianOf(runs, target.bestPeer))
	t.add(target.label, target.subjectFigure(runs), peer, target.verdict(runs), fmt.Sprint(target.limit))
}

// set fills one cell of the row with the given label, which it adds if need be.
func (t *table) set(label string, column int, text string) {
	i := slices.IndexFunc(*t, func(row []string) bool { return row[0] == label })
	if i < 0 {
		i = len(*t)
		t.add(label)
	}
	row := &(*t)[i]
	*row = append(*row, make([]string, max(0, column+1-len(*row)))...)
	(*row)[column] = text
}

func (t *table) markdown(header ...string) string {
	var b strings.Builder
	line := func(cells []string) {
		cells = append(slices.Clone(cells), make([]string, len(header)-len(cells))...)
		b.WriteString("| " + strings.Join(cells, " | ") + " |\n")
	}
	line(header)
	b.WriteString("|" + strings.Repeat("---|", len(header)) + "\n")
	for _, row := range *t {
		line(row)
	}
	return b.String()
}
