package config

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Aliases let a small file describe a huge or endless tree, so the walk has limits.
const (
	maxSteps = 200_000 // nodes visited
	maxWords = 32      // in a path, and levels of nesting
	maxKey   = 1 << 10 // bytes
	maxValue = 8 << 10 // bytes

	tooDeep = "keys are nested too deeply, or an alias contains itself"
)

// YAML reads a JavaScript comment in JSON as the start of the next key. If that
// key is poolfx, the file is valid and sets nothing, so it has to be refused.
var commentedRoot = regexp.MustCompile(`(?s)^/[/*].*"` + root + `"$`)

// fileEntries returns the values under the poolfx key of each document in a
// file, and whether the file is empty but for comments.
func fileEntries(file, content string, r *report) (entries []entry, empty bool) {
	w := walker{file: file, report: r}
	loader, _ := yaml.NewLoader(strings.NewReader(content)) // only an option can fail
	for empty = true; ; {
		var document yaml.Node
		if err := loader.Load(&document); err == io.EOF {
			return w.entries, empty
		} else if err != nil {
			reportSyntax(file, err, r)
			return nil, false
		}
		for _, top := range document.Content {
			if isNull(top) {
				continue
			}
			empty = false
			if top.Kind != yaml.MappingNode {
				r.add(w.at(top), `the file must be YAML or JSON with keys at the top, such as "poolfx:"`)
				continue
			}
			w.mapping(nil, top, 0, 0, map[string]bool{})
		}
	}
}

// A walker collects the entries of a tree of YAML nodes.
type walker struct {
	file    string
	report  *report
	entries []entry
	steps   int
}

func (w *walker) at(n *yaml.Node) place { return place{file: w.file, line: n.Line} }

// step counts a visit to n, and reports whether the walk may go on.
func (w *walker) step(n *yaml.Node) bool {
	if w.steps++; w.steps == maxSteps {
		w.report.add(w.at(n), "the file has too many keys once its aliases are expanded")
	}
	return w.steps < maxSteps && !w.report.full()
}

// mapping walks n's own keys, and then those that it merges in with "<<". taken
// holds the keys of the mappings that n is merged into, which win.
func (w *walker) mapping(p path, n *yaml.Node, merges, depth int, taken map[string]bool) {
	if depth > maxWords {
		w.report.add(w.at(n), tooDeep)
		w.steps = maxSteps
		return
	}
	var bases []*yaml.Node
	own := make(map[string]*yaml.Node)
	for pair := range slices.Chunk(n.Content, 2) {
		k, v := target(pair[0]), target(pair[1])
		switch {
		case !w.step(k):
			return
		case k.ShortTag() == "!!merge" && v.Kind == yaml.SequenceNode:
			bases = append(bases, v.Content...)
		case k.ShortTag() == "!!merge":
			bases = append(bases, v)
		case len(k.Value) > maxKey:
			if len(p) > 0 {
				w.report.add(w.at(pair[0]), "the key is longer than %d bytes", maxKey)
			}
		case taken[k.Value]:
		case k.Style == 0 && commentedRoot.MatchString(k.Value):
			w.report.add(w.at(k), "a comment starts with #: this one has become part of the key %s", root)
		case len(p) == 0 && fold(strings.SplitN(k.Value, ".", 2)[0]) != root: // the application's own
		case k.Kind != yaml.ScalarNode:
			w.report.add(w.at(k), "a key must be text; if this is {{ a template }}, it was not rendered")
		default:
			// A repeated value is reported later, when aliases of its key are known too.
			if first := own[k.Value]; first != nil && v.Kind != yaml.ScalarNode {
				w.report.add(w.at(k), "%s is set twice: here and on line %d", quote(k.Value), first.Line)
			}
			own[k.Value] = k
			w.value(slices.Concat(p, split(k.Value, ".", w.at(pair[0]))), v, merges, depth)
		}
	}
	for k := range own {
		taken[k] = true
	}
	for _, base := range bases {
		if !w.step(base) {
			return
		}
		if target(base).Kind == yaml.MappingNode {
			w.mapping(p, target(base), merges+1, depth+1, taken)
		} else if len(p) > 0 {
			w.report.add(w.at(base), `"<<" needs an alias of a mapping`)
		}
	}
}

// value adds the entries at or below the path p, whose node is n.
func (w *walker) value(p path, n *yaml.Node, merges, depth int) {
	e := entry{path: p, value: n.Value, merges: merges}
	switch {
	case len(p) > maxWords:
		w.report.add(e.at(), tooDeep)
		return
	case hasOwnTag(n):
		e.shape = tagged
	case n.Kind == yaml.MappingNode && len(n.Content) > 0:
		w.mapping(p, n, merges, depth+1, map[string]bool{})
		return
	case n.Kind == yaml.MappingNode, isNull(n):
		e.shape = blank
	case n.Kind == yaml.SequenceNode:
		e.value, e.shape = w.items(n)
	}
	if len(e.value) > maxValue {
		w.report.add(e.at(), "the value of %s is longer than 8 KiB", quote(p.String()))
		return
	}
	w.entries = append(w.entries, e)
}

// items returns the value and the shape of an entry for the list n.
func (w *walker) items(n *yaml.Node) (string, shape) {
	var items []string
	size := 0
	for _, item := range n.Content {
		if item = target(item); !w.step(item) || item.Kind != yaml.ScalarNode || hasOwnTag(item) {
			return "", nested
		}
		items = append(items, item.Value)
		if size += len(item.Value) + 1; size > maxValue+1 {
			break // enough to be refused
		}
	}
	return strings.Join(items, ","), sequence
}

// target returns the node that n stands for, which is n unless it is an alias.
func target(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// hasOwnTag reports whether n means something other than its text, as with
// !secret, !env or !!binary.
func hasOwnTag(n *yaml.Node) bool {
	plain := []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq"}
	return n.Style&yaml.TaggedStyle != 0 && !slices.Contains(plain, n.ShortTag())
}

// reportSyntax passes on the parser's message. It quotes nothing from the file,
// which may hold the token.
func reportSyntax(file string, err error, r *report) {
	load, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		r.add(place{file: file}, "not valid YAML: %v", err)
		return
	}
	line, message := load.Mark.Line, strings.TrimSpace(load.Message+" "+load.ContextMsg)
	switch load.Stage {
	case yaml.ComposerStage: // its message quotes the alias
		message = "an alias has no anchor: if the value starts with *, put it in quotes"
	case yaml.ScannerStage: // it may notice only lines later that a key or a quote never ended
		if began := load.ContextMark.Line; began > 0 && began < line {
			line, message = began, fmt.Sprintf("%s, between here and line %d", message, line)
		}
	}
	r.add(place{file: file, line: line}, "not valid YAML: %s", message)
}
