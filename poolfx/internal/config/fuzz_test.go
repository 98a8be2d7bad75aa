package config

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
)

func FuzzAFileIsRefusedOrGivesValidSettings(f *testing.F) {
	_, sample, c := manual(f)
	c.environment = environment{"N": "9", "EMPTY": "", "LOOP": "${LOOP}"}
	for _, seed := range []string{
		sample,
		"b: &b {keep-alive: P1DT2H}\npoolfx.executors: {orders: {<<: [*b], queue-size: unbounded}}\n---\npoolfx.actuator.expose: [a]",
		`{"poolfx": {"commands": {"payment": {"pool": "p"}}, "executors": {"p": {"coreSize": 1e1}}}, "a": ["\ud83d\ude00", null]}`,
		"%YAML 1.2\n%TAG !a! tag:a:\n---\na: !a!b \"\\ud83d\\ude00\" # c\nspring: {profiles: dev}\npoolfx.shutdown.await-termination: 1h 30 min",
		"poolfx.executors.orders:\n  core-size: ${N}\n  max-size: ${M:${EMPTY:-1}0}\n  thread-name-prefix: '%${LOOP:$(X)}'",
		"a: &a {x: 1}\nb: &b {<<: [*a, *a], c: *a, d: *b}\npoolfx: {executors[0]: *b, actuator: {token: abc,def}}",
		"poolfx.commands.payment: {circuitBreaker.enabled: no, breaker.error-percent: 5%}\npoolfx.executors.orders.core-size=5",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		v, err := c.interpret(reading{content: content})
		if err != nil {
			require.NotContains(t, err.Error(), "the parser failed")
			return
		}
		for a, o := range v.overrides {
			again, err := a.key.Canonical(o.value)
			require.NoError(t, err)
			require.Equal(t, o.value, again)
		}
		pools := Section[executor.Config]{Table: c.pools.Table, Members: v.pools}
		for name := range v.pools {
			_, err := executor.New(name, pools.overridden(name, v.overrides))
			require.NoError(t, err)
		}
	})
}

// JSON that the YAML parser reads too must mean the same to both.
func FuzzJSONMeansWhatItDoesAsYAML(f *testing.F) {
	f.Add(`{"poolfx": {"a.b": [1.0, "x\n", true], "c": null,` + "\r\n" + `"<<": {"d": {}}, "e": [[]], "f": "null"}, "g": -1e3}`)
	f.Fuzz(func(t *testing.T, content string) {
		// Only YAML takes these characters, and a lone CR, for line breaks.
		if !json.Valid([]byte(content)) || !utf8.ValidString(content) || strings.ContainsAny(strings.ReplaceAll(content, "\r\n", ""), "\r\u0085\u2028\u2029") {
			return
		}
		var ofJSON, ofYAML report
		if asYAML := parseFile("f", content+" # not JSON", &ofYAML); ofYAML.empty() {
			asJSON := parseFile("f", content, &ofJSON)
			require.Empty(t, ofJSON.mistakes)
			asYAML.text = content
			require.Equal(t, asYAML, asJSON)
		}
	})
}

// The text around the token's second half is free, and that half must never show.
func FuzzATokenThatBreaksTheSyntaxIsNotShown(f *testing.F) {
	_, _, c := manual(f)
	for i, seed := range []string{",", "},", ":", "${", "$(", "#", ",a.", "'", ",[", ",&"} {
		f.Add(seed, []string{"", "}", ":", ")"}[i%4], i%3 > 0)
	}
	f.Fuzz(func(t *testing.T, before, after string, inBraces bool) {
		token := "a" + before + "hunter2" + after
		if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return // no token has these
		}
		content := "poolfx:\n  actuator:\n    token: " + token
		if inBraces {
			content = "poolfx: {actuator: {token: " + token + "}}"
		}
		if _, err := c.interpret(reading{content: content}); err != nil {
			require.NotContains(t, err.Error(), "hunter2", strconv.Quote(content))
		}
	})
}
