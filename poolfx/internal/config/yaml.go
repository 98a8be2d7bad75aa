package config

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	root = "poolfx"

	// Aliases let a small file describe a huge or endless tree.
	maxSteps = 200_000
	maxWords = 32
	maxKey   = 1 << 10 // bytes
	maxValue = 8 << 10

	tooDeep = "keys are nested too deeply, or an alias contains itself"
)

// commentedRoot is how YAML reads a JavaScript comment in JSON, with the key after it.
var commentedRoot = regexp.MustCompile(`(?s)^/[/*].*"` + root + `"$`)

// flatten returns the values under the poolfx key of each document in a file,
// and whether the file is empty but for comments.
func flatten(file, content string, r *report) (entries []entry, empty bool) {
	w := walker{file: file, report: r}
	loader, _ := yaml.NewLoader(strings.NewReader(content)) // only an option can fail
	for empty = true; ; {
		var document yaml.Node
		if err := loader.Load(&document); err == io.EOF {
			return w.entries, empty
		} else if err != nil {
			reportSyntax(file, content, err, r)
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

type walker struct {
	file    string
	report  *report
	entries []entry
	steps   int
}

func (w *walker) at(n *yaml.Node) place { return place{file: w.file, line: n.Line} }

// step reports whether the walk may go on.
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

// reportSyntax adds to the parser's message the usual cause, where the line
// shows one. It quotes nothing from the file, which may hold the token.
func reportSyntax(file, content string, err error, r *report) {
	var load *yaml.LoadError
	if !errors.As(err, &load) {
		r.add(place{file: file}, "not valid YAML: %v", err)
		return
	}
	message := load.Message
	if strings.Contains(message, "unknown anchor") {
		message = "an alias has no anchor: if the value starts with *, put it in quotes"
	}
	at := place{file: file, line: load.Mark.Line}
	if strings.Contains(load.ContextMsg, "simple key") || strings.Contains(message, "end of stream") {
		at.line = load.ContextMark.Line // the parser notices only further on
	}

	// A mistake in one line is often noticed in the next.
	lines := strings.Split(content, "\n")
	for n := min(at.line, len(lines)); n > 0 && n >= at.line-1; n-- {
		if cause := usualCause(lines[n-1], message); cause != "" {
			r.add(place{file: file, line: n}, "not valid YAML: %s (%s)", cause, message)
			return
		}
	}
	r.add(at, "not valid YAML: %s", message)
}

func usualCause(line, message string) string {
	trimmed := strings.TrimSpace(line)
	inFlow := strings.Contains(message, "expected ','") // as in JSON, which may be indented with tabs
	switch {
	case !inFlow && strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		return "indent with spaces, not tabs"
	case strings.HasPrefix(trimmed, "```"):
		return "remove the Markdown code fence"
	case strings.HasPrefix(trimmed, "//"), strings.HasPrefix(trimmed, "/*"):
		return "a comment starts with #"
	case strings.Contains(line, "\u00a0"):
		return "replace the no-break space (U+00A0) with a space"
	case strings.HasSuffix(trimmed, " *"), strings.Contains(line, "[*]"), strings.Contains(line, " *}"), strings.Contains(line, ": %"):
		return "put a value that starts with * or % in quotes"
	}
	return ""
}
