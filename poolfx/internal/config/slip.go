package config

import (
	"cmp"
	"slices"
	"strings"
)

// refuseSlips fails for a valid edit that would drop settings by accident, and so could resume a
// paused job. Only an edit can be judged so: at start there is nothing to compare the file with.
func (c *Configuration) refuseSlips(next version) error {
	const toDropAll = `to return to the code's values, write "poolfx: {}"`
	was, now, whole := c.applied.file, next.file, place{file: c.path}
	r := new(report)
	switch {
	case now.empty:
		r.add(whole, "the file is empty: "+toDropAll)
	case now.saysNothingIsSet():
	case setsValues(was.entries) && endsWithinALine(now.text, was.text):
		r.add(whole, "the file seems cut off, since it ends within a line that it had: if it is whole, end it with a line break")
	default:
		c.reportMovedOutside(next, r)
		if r.empty() && !setsValues(now.entries) && (setsValues(was.entries) || len(was.entries) > 0 && len(now.entries) == 0) {
			r.add(whole, "the file has nothing under the key poolfx, as if that were misspelt or the file cut off: "+toDropAll)
		}
	}
	return r.err()
}

// saysNothingIsSet reports whether the file has no settings on purpose. A file that is cut
// off can end in a heading, but not in {}.
func (f parsedFile) saysNothingIsSet() bool {
	return !setsValues(f.entries) && slices.ContainsFunc(f.entries, func(e entry) bool { return e.braces })
}

// endsWithinALine reports whether text is the start of whole, and stops short of a line's end.
func endsWithinALine(text, whole string) bool {
	rest, isStart := strings.CutPrefix(whole, text)
	line, _, ended := strings.Cut(rest, "\n")
	return isStart && ended && !strings.HasSuffix(text, "\n") && strings.TrimSpace(line) != ""
}

// reportMovedOutside reports each setting that the edit drops while it adds, outside poolfx, a
// path that ends as that setting's does.
func (c *Configuration) reportMovedOutside(next version, r *report) {
	dropped := make(map[string]address) // by each folded spelling of its member and key
	for a, o := range c.applied.overrides {
		if o.at.file == "" || next.overrides[a].set {
			continue
		}
		for _, name := range append([]string{a.key.Name}, a.key.Aliases...) {
			dropped[fold(cmp.Or(a.member, a.section)+name)] = a
		}
	}
	own := make(map[string]bool)
	for _, p := range c.applied.file.outside {
		own[p.folded()] = true
	}
	for _, p := range next.file.outside {
		if own[p.folded()] {
			continue
		}
		for i := range p {
			if a, found := dropped[p[i:].folded()]; found {
				r.add(p[len(p)-1].at, "%v has moved outside poolfx, where it has no effect: mend the indent or the spelling above it, or remove it", a)
			}
		}
	}
}
