package config

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// parse returns the top node of each document in a file. If the file is neither
// JSON nor YAML, it reports why and returns false.
func parse(file, text string, r *report) ([]*yaml.Node, bool) {
	if json.Valid([]byte(text)) && utf8.ValidString(text) {
		return []*yaml.Node{jsonTree(text)}, true
	}
	if limit := parserLimitBroken(text); limit != "" {
		r.add(place{file: file}, "%s", limit)
		return nil, false
	}
	// The parser reads YAML 1.2, except that it refuses the header that says so.
	if strings.Contains(text, "%YAML") {
		text = version12.ReplaceAllString(text, "${1}1.1")
	}
	tops, err := parseYAML(text)
	if err != nil && strings.Contains(err.Error(), "invalid Unicode character escape") {
		// Not done at first, because outside double quotes such text is no escape.
		tops, err = parseYAML(surrogatePair.ReplaceAllStringFunc(text, joinSurrogates))
	}
	if err != nil {
		line, message := explainSyntax(text, err)
		r.add(place{file: file, line: line}, "%s", message)
	}
	return tops, err == nil
}

func parseYAML(text string) (tops []*yaml.Node, err error) {
	defer func() {
		if recover() != nil { // the parser panics on what it calls internal errors, and an edit must not end the app
			tops, err = nil, errors.New("the parser failed on it")
		}
	}()
	// With this byte-order mark, the parser cannot take the text for UTF-16 and decode it again.
	loader, _ := yaml.NewLoader(strings.NewReader("\ufeff" + text)) // only an option can fail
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

// lineStart has the line breaks that the parser knows.
const lineStart = `(?:^\x{feff}?|[\n\r\x{85}\x{2028}\x{2029}])`

var (
	version12     = regexp.MustCompile(`(` + lineStart + `%YAML[ \t]+)1\.2\b`)
	surrogatePair = regexp.MustCompile(`\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)

	tagDirective = regexp.MustCompile(lineStart + `%TAG[ \t]+\S+[ \t]+[!-~]+`)
	bracketAsKey = regexp.MustCompile(lineStart + `(?:[ \t?:-]|[&!]\S*)*[\[{]`)
)

// parserLimitBroken says why the text would cost the parser too much, or returns "".
// The parser cannot be stopped once it has begun, and has no such limits itself.
func parserLimitBroken(text string) string {
	// It compares each directive with all the others, and copies its text into every node that uses it.
	if strings.Contains(text, "%TAG") {
		directives := tagDirective.FindAllString(text, 101)
		if len(directives) > 100 || slices.ContainsFunc(directives, func(d string) bool { return len(strings.TrimSpace(d)) > 128 }) {
			return "the file may have up to 100 %TAG lines, of up to 128 bytes each"
		}
	}
	// A [...] or {...} that starts a line could be a key. To find out, the parser holds
	// all that is in it at once, which takes over a kilobyte for each item.
	marks := 0
	for _, mark := range ",:?[{" {
		marks += strings.Count(text, string(mark))
	}
	if marks > 200_000 && bracketAsKey.MatchString(text) {
		return "the file has too many items: if a line starts with [ or { and the file is not JSON, it may have up to 200,000 of the marks , : ? [ {"
	}
	return ""
}

// joinSurrogates rewrites JSON's escape of a character such as an emoji, which the
// parser refuses, as YAML's. It leaves an escaped backslash alone.
func joinSurrogates(escape string) string {
	var character string
	if escape == `\\` || json.Unmarshal([]byte(`"`+escape+`"`), &character) != nil {
		return escape
	}
	return strings.Trim(strconv.QuoteToASCII(character), `"`)
}
