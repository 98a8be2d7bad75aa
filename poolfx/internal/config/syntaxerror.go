package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

const notKeyEqualsValue = `the file must be YAML or JSON: write "key: value", not "key=value"`

// keyEqualsValue matches a line of a .properties, .env, INI or TOML file.
var keyEqualsValue = regexp.MustCompile(`^(export )?[\w.\[\]-]+[ \t]*=`)

// noBreakSpace matches a line that has one where YAML needs a space, as text from a web page may.
var noBreakSpace = regexp.MustCompile(`^ *([\w.-]+:)?\x{a0}`)

// explainSyntax returns the line and the cause of the parser's error. It quotes
// nothing from the file, which may hold the token.
func explainSyntax(text string, err error) (line int, message string) {
	load, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return 0, fmt.Sprint("not valid YAML: ", err)
	}
	line, message = load.Mark.Line, strings.TrimSpace(load.Message+" "+load.ContextMsg)
	switch load.Stage {
	case yaml.ReaderStage:
		return line, "not valid YAML: save the file as UTF-8, with no control characters"
	case yaml.ComposerStage: // its message quotes the alias
		return line, "not valid YAML: an alias has no anchor: if the value starts with *, put it in quotes"
	case yaml.ScannerStage: // it may notice only lines later that a key or a quote never ended
		if strings.Contains(message, "tab character that violates indentation") {
			return line, "not valid YAML: indent with spaces, not tabs"
		}
		if began := load.ContextMark.Line; began > 0 && began < line {
			line, message = began, fmt.Sprintf("%s, between here and line %d", message, line)
		}
	}

	// A line with no colon runs on to a later one, where the parser finds a colon too many.
	// The first line may be a comment above JSON.
	runsOn := strings.HasPrefix(message, "mapping values are not allowed")
	number, remedy := 0, ""
	for content := range strings.Lines(text) {
		number++
		if number == line || runsOn && (number == line-1 || number == 1) {
			if noBreakSpace.MatchString(content) {
				return number, "not valid YAML: replace the no-break space (U+00A0) with a space"
			}
			remedy = cmp.Or(remedy, remedyFor(content, message))
			content = strings.TrimSpace(content)
		}
		if keyEqualsValue.MatchString(content) { // elsewhere, an indented one may be part of a long text
			return number, notKeyEqualsValue
		}
	}
	return line, "not valid YAML: " + message + remedy
}

// remedyFor returns the end of the parser's message about a line, which names no cause itself.
func remedyFor(line, message string) string {
	switch text := strings.TrimLeft(line, " \t"); {
	case strings.HasPrefix(text, "//"), strings.HasPrefix(text, "/*"):
		return "; a comment starts with #"
	case strings.Contains(message, "flow") && strings.Contains(text, "${"):
		return `; inside {...} or [...], put "${NAME}" in quotes`
	case strings.Contains(message, "while scanning an alias"):
		return "; put a value that starts with * in quotes"
	case !strings.Contains(message, "cannot start any token"):
		return ""
	case strings.Contains(line[:len(line)-len(text)], "\t"):
		return "; indent with spaces, not tabs"
	case strings.HasPrefix(text, "```"):
		return "; remove the ``` lines of the code fence"
	}
	return "; put quotes around a value that starts with @, % or `"
}
