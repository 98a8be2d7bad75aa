package config

import (
	"encoding/json"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"
)

// jsonTree returns valid JSON as the tree that it would be in YAML. The YAML parser
// cannot do that for all JSON: it refuses long keys, a line break before a colon,
// and some characters.
func jsonTree(text string) *yaml.Node {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	open := []*yaml.Node{{}} // the document, and then each object or array that has not ended
	for line, offset := 1, int64(0); ; offset = decoder.InputOffset() {
		token, err := decoder.Token()
		if err != nil { // the text is valid, so it has ended
			return open[0].Content[0]
		}
		line += strings.Count(text[offset:decoder.InputOffset()], "\n")
		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}

		n, parent := &yaml.Node{Kind: yaml.ScalarNode, Line: line}, open[len(open)-1]
		parent.Content = append(parent.Content, n)
		switch token {
		case json.Delim('{'):
			n.Kind, open = yaml.MappingNode, append(open, n)
		case json.Delim('['):
			n.Kind, open = yaml.SequenceNode, append(open, n)
		case nil:
			n.Tag, n.Value = "!!null", "null"
		default:
			n.Style, n.Value = yaml.DoubleQuotedStyle, fmt.Sprint(token)
		}
	}
}
