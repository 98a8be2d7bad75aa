package config

import (
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// No message may show the actuator's token. It can reach one in three ways:
//
//   - A missing space or a wrong indent makes "token: x" part of another key or
//     value. So text is cut off after the word token.
//   - A comma inside {...} splits it, and makes a key of the rest. Such a key is
//     called stray, and is not shown.
//   - An alias or a variable gives it to another key as well. So it is masked
//     wherever it appears.

const masked = "******"

// secrets are the values that the code and the sources give the token.
type secrets []string

var afterToken = regexp.MustCompile(`(?is)(token)[^\w%-].*`)

// hide returns the user's text without the token.
func (s secrets) hide(text string) string {
	for _, secret := range s {
		if len(secret) >= 4 { // masking a letter or two in every word would only reveal them
			escaped := strconv.Quote(secret)
			text = strings.ReplaceAll(strings.ReplaceAll(text, secret, masked), escaped[1:len(escaped)-1], masked)
		}
	}
	return afterToken.ReplaceAllString(clip(text, 500), "$1...")
}

// quote makes the user's text fit for a message: short, and without the token.
func (s secrets) quote(text string) string { return strconv.Quote(clip(s.hide(text), 120)) }

// quotePath is quote for a path, which it ends before a stray word.
func (s secrets) quotePath(p path) string {
	for i, w := range p {
		if w.stray {
			return s.quote(p[:i].String() + "...")
		}
	}
	return s.quote(p.String())
}

func clip(s string, most int) string {
	if len(s) <= most {
		return s
	}
	return strings.ToValidUTF8(s[:most], "") + "..."
}

// findSecrets returns what the code and each source give the section's secret keys.
func (s *Section[C]) findSecrets(in sourceEntries) (found secrets) {
	for _, row := range s.Table.Rows {
		if !row.Secret {
			continue
		}
		found = append(found, row.Get(s.Members[""]).Text, row.Get(s.AtStart("")).Text)
		want := fold(s.address("", row.Key).String())
		for _, source := range [][]entry{in.file, in.variables} {
			for _, e := range source {
				if e.path.folded() == want {
					value, _ := in.environment.expand(e.value, true)
					found = append(found, strings.TrimSpace(value))
					break
				}
			}
		}
	}
	return found
}

// A commaWatch finds the stray keys of one mapping.
type commaWatch struct{ tokenLine int } // of the last token that had no quotes

// isStray takes each key of the mapping n in turn. Inside {...}, a key is stray if
// it has no value, or follows on the same line a token that has no quotes.
func (c *commaWatch) isStray(n, key, value *yaml.Node) bool {
	if n.Style&yaml.FlowStyle == 0 {
		return false
	}
	stray := key.Line == c.tokenLine || isNull(value) && value.Value == ""
	if value.Style == 0 && value.Kind == yaml.ScalarNode && strings.HasSuffix(strings.ToLower(key.Value), "token") {
		c.tokenLine = value.Line
	}
	return stray
}
