package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// The parser reads YAML 1.2, except that it refuses the header that says so.
var version12 = regexp.MustCompile(`(?m)^(%YAML[ \t]+)1\.2\b`)

// parse returns the top node of each document in a file. If the file is neither
// JSON nor YAML, it reports why and returns false.
func parse(file, text string, r *report) ([]*yaml.Node, bool) {
	text = strings.TrimPrefix(text, "\ufeff")
	if json.Valid([]byte(text)) && utf8.ValidString(text) {
		return []*yaml.Node{jsonTree(text)}, true
	}
	tops, err := parseYAML(version12.ReplaceAllString(text, "${1}1.1"))
	if err != nil {
		line, cause := syntaxError(err)
		r.add(place{file: file, line: line}, "not valid YAML: %s", cause)
	}
	return tops, err == nil
}

func parseYAML(text string) (tops []*yaml.Node, err error) {
	defer func() {
		if recover() != nil { // the parser panics on what it calls internal errors, and an edit must not end the app
			tops, err = nil, errors.New("the parser failed on it")
		}
	}()
	loader, _ := yaml.NewLoader(strings.NewReader(text)) // only an option can fail
	for {
		var document yaml.Node
		if err := loader.Load(&document); err == io.EOF {
			return tops, nil
		} else if err != nil {
			return nil, err
		}
		tops = append(tops, document.Content...)
	}
}

// syntaxError returns the parser's line and message. It quotes nothing from the file, which may hold the token.
func syntaxError(err error) (line int, cause string) {
	load, ok := errors.AsType[*yaml.LoadError](err)
	switch {
	case !ok:
		return 0, err.Error()
	case load.Stage == yaml.ComposerStage: // its message quotes the alias
		return load.Mark.Line, "an alias has no anchor: if the value starts with *, put it in quotes"
	case load.ContextMark.Line > 0 && load.ContextMark.Line < load.Mark.Line:
		return load.Mark.Line, fmt.Sprintf("%s %s from line %d", load.Message, load.ContextMsg, load.ContextMark.Line)
	}
	return load.Mark.Line, strings.TrimSpace(load.Message + " " + load.ContextMsg)
}
