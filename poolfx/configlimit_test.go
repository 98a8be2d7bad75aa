package poolfx_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

// numbered repeats a format that has one number, from 0.
func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// doubled returns the anchors a0 to a25, each of which has the one before it twice.
func doubled(first, format string) string {
	text := "a0: &a0 " + first + "\n"
	for i := range 25 {
		text += fmt.Sprintf("a%d: &a%[1]d ", i+1) + fmt.Sprintf(format, i) + "\n"
	}
	return text
}

type costlyFile struct{ content, want string }

// costlyFiles would take a great deal of time or memory but for the limits.
func costlyFiles() map[string]costlyFile {
	const budget, deep, mistakes = "too many keys or too much text", "more than 32 deep", "stopped after"
	repeat := strings.Repeat
	longPath := repeat("{"+repeat("k", 70)+": ", 28)
	return map[string]costlyFile{
		"merges of a long list": {"a: &a {}\nl: &l [" + repeat("*a,", 40_000) + "]\npoolfx:\n" + repeat("  <<: *l\n", 10_000), budget},
		"merges at the top":     {"a: &a {}\nl: &l [" + repeat("*a,", 10_000) + "]\n" + repeat("<<: *l\n", 1000), budget},
		"doubled merges":        {doubled("{x: 1}", "{<<: [*a%d, *a%[1]d]}") + "poolfx: *a25", budget},
		"doubled keys":          {doubled("{x: 1}", "{a: *a%d, b: *a%[1]d}") + "poolfx.executors: *a25", budget},
		"doubled blank keys":    {doubled("{}", "{_: *a%d, __: *a%[1]d}") + "poolfx.executors: *a25", budget},
		"doubled long keys":     {"k: &k " + repeat("k", 75) + "\n" + doubled("{}", "{*k : *a%d, b: *a%[1]d}") + "poolfx.executors: *a25", budget},
		"doubled lists":         {doubled("[x]", "[*a%d, *a%[1]d]") + "poolfx.actuator.expose: *a25", "takes a list of names"},
		"repeated spring keys":  {"m: &m {" + numbered("k%d: 1,", 1000) + "}\n" + repeat("spring: *m\n", 1000) + orderPool("core-size: 3"), budget},
		"many documents":        {repeat("---\n"+doubled("{x: 1}", "{<<: [*a%d, *a%[1]d]}")+"<<: *a14\n", 100), budget},
		"a repeated long value": {"v: &v " + repeat("1d", 4000) + "\npoolfx.executors.orderPool:\n" + repeat("  keep-alive: *v\n", 1500), mistakes},
		"a repeated huge value": {"v: &v " + repeat("x", 150_000) + "\npoolfx.actuator.expose: [" + repeat("*v,", 10_000) + "]", budget},
		"a repeated huge key":   {"v: &v " + repeat("x", 150_000) + "\n" + repeat("*v : 1\n", 10_000), budget},
		"one mistake, repeated": {"poolfx.executors: " + longPath + "{" + numbered("k%d: 1,", 700) + repeat("}", 29), "no pool named"},
		"many mistakes":         {"poolfx.executors:\n" + numbered("  p%d.core-size: 1\n", 10_000), mistakes},
		"a mapping in itself":   {"poolfx: &loop {executors: *loop, a: *loop}", deep},
		"a merge of itself":     {"poolfx: &loop {<<: *loop}", deep},
		"deep keys":             {"poolfx: " + repeat("{a: ", 5000) + repeat("}", 5000), deep},
		"deep dotted keys":      {"poolfx" + repeat(".a", 500) + ": 1", deep},
		"deep lists":            {"a: " + repeat("[", 200_000), "max depth of 10000"},
		"deep block lists":      {"a:\n" + repeat("- ", 100_000), "max depth of 10000"},
		"deep JSON":             {repeat(`{"a":`, 40_000) + "1" + repeat("}", 40_000), "max depth of 10000"},
		"a long value":          {orderPool("name-format: " + repeat("w", 200_000)), ":4: the value of .* is longer than 8 KiB"},
		"a long key":            {orderPool("? " + repeat("w.", 900)), ":4: the key is longer than 1024 bytes"},
		"a long path":           {"poolfx" + repeat(": {"+repeat("k", 1000), 20) + ": 1" + repeat("}", 20), "longer than 2 KiB"},
		"a large file":          {"poolfx: {}\n" + repeat("#", 256<<10), "limit of 256 KiB"},
	}
}

func TestAFilePastALimitIsRefused(t *testing.T) {
	t.Parallel()
	for name, file := range costlyFiles() {
		t.Run(name, func(t *testing.T) {
			c := newConfigured(t, file.content)
			assert.Regexp(t, file.want, strings.Join(c.mistakes(), "\n"))
			assert.Less(t, len(c.Err().Error()), 64<<10)
		})
	}
}

func TestAnEditPastALimitIsRefused(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := newConfigured(t, orderPool("core-size: 4"), served).run()
		for _, name := range []string{"merges of a long list", "doubled keys", "a large file"} {
			file := costlyFiles()[name]
			c.edit(file.content)
			assert.Regexp(t, file.want, c.status().Problem)
			assert.Equal(t, 4, c.orders().CorePoolSize)
		}
	})
}

func TestOnlyADurationInGosSyntaxMayPassTwoHundredBytes(t *testing.T) {
	t.Parallel()
	keepAlive := func(term string, n int) *configured {
		return newConfigured(t, orderPool("keep-alive: "+strings.Repeat(term, n)))
	}
	assert.Equal(t, 101*time.Hour, keepAlive("1h", 101).pool("orderPool").Config().KeepAlive)
	assert.Equal(t, 100*24*time.Hour, keepAlive("1d", 100).pool("orderPool").Config().KeepAlive)
	assert.Contains(t, keepAlive("1d", 101).mistakes()[0], "it must be a duration")
}

func TestThirtyThousandSettingsAreWithinTheLimit(t *testing.T) {
	t.Parallel()
	const merged = "base: &base {core-size: 1, max-size: 2, queue-capacity: 3, keep-alive: 4s, rejection: block}\n"
	mistakes := newConfigured(t, merged+"poolfx:\n  executors:\n"+numbered("    pool%d: *base\n", 6000)).mistakes()
	assert.Contains(t, mistakes[0], `no pool named "pool0"`, "the walk got through, and only the pools are missing")
}

func TestAliasesInTheAppsOwnKeysAreNotExpanded(t *testing.T) {
	t.Parallel()
	c := newConfigured(t, doubled("{x: 1}", "{a: *a%d, b: *a%[1]d}")+orderPool("core-size: 4"))
	assert.Equal(t, 4, c.orders().CorePoolSize)
}

// The bytes per operation are all that was allocated, and so more than the peak.
func BenchmarkCostlyFiles(b *testing.B) {
	files := costlyFiles()
	files["dense, and valid"] = costlyFile{content: "a: {" + strings.Repeat("a,", 130_000) + "}"}
	files["a dense key, and valid"] = costlyFile{content: "{" + strings.Repeat("a,", 130_000) + "}"}
	files["dense JSON, and valid"] = costlyFile{content: `{"a": [` + strings.Repeat("1,", 130_000) + "1]}"}
	for name, file := range files {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			path := writeConfig(b, file.content)
			for b.Loop() {
				err := newApp(poolfx.Module, poolfx.ConfigFile(path), poolfx.Pool("orderPool", executor.Single())).Err()
				require.Equal(b, file.want == "", err == nil, err)
			}
		})
	}
}
