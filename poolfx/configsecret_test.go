package poolfx_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/poolfx"
)

// tokenMistakes are files that go wrong around a token. No part of "hunter2" may show.
func tokenMistakes() (files []string) {
	const pool = "\n  executors:\n    orderPool:\n      "
	long := "hunter2" + strings.Repeat("x", 600)
	for _, lines := range []string{
		"tokn: hunter2", "secret: hunter2", "token: hunter2 x", "token: [hunter2]", "token: {hunter2}", "token: {hunter2: x}", "token.hunter2: x",
		"token: *hunter2", "token: !hunter2", "token: !hunter2!x y", "token: !!int hunter2 x", "token: 'hunter2", "token: @hunter2",
		"token: ${hunter2}", "token: a${hunter2:}b", "token: a$(hunter2)b", "token: ${hunter2!}",
		"token:hunter2", "token=hunter2", "{token:hunter2}", "{token:hunter2.hunter2}", "{tokn:hunter2}", "{token\uff1ahunter2}",
		"{token: abc,hunter2}", "{token: abc,hunter2: x}", "{token: abc,x.hunter2,hunter2}", "{tokn: abc,hunter2}", "{token: abc,\n      hunter2}",
		"{token: abc,hunter2: {}, hunter2: {}}", "{token: abc,hunter2: " + strings.Repeat("x", 9000) + "}",
		"token: abc\n    hunter2:", "token: abc\n    hunter2", "token: abc\n      hunter2",
		"token: hunter2\n    token: hunter2", "- token: hunter2", "hunter2", "\n  token: hunter2",
		"addr: x\n      token=hunter2", "token: &t hunter2\n    addr: *t", `token: &t 'hunter2"'` + "\n    addr: *t", "token: &t " + long + "\n    addr: *t",
		pool + "token: hunter2", pool + "tokn: hunter2", pool + "password: hunter2", pool + "token: {hunter2: x}", pool + "{token: abc,hunter2}",
		pool + "core-size: 1\n        token=hunter2", pool + "core-size: ${THE_TOKEN}",
		"token: &t hunter2" + pool + "name-format: *t", "token: ${THE_TOKEN}" + pool + "name-format: ${THE_TOKEN}",
		"\n  executors: {token: abc,hunter2}", "\n  executors: {token: abc,hunter2.core-size}",
	} {
		files = append(files, "poolfx:\n  actuator:\n    "+lines)
	}
	return append(files, "poolfx: {actuator.token: abc,hunter2}", "poolfx: {actuator: {token: abc},hunter2}", "poolfx.actuator.token=hunter2")
}

// Endpoints are checked later than the rest, and only at start.
var tokenInExpose = []string{
	"poolfx.actuator.expose: health\n  token=hunter2", "poolfx.actuator: {expose: [health, token hunter2]}", "poolfx.actuator: {token: &t hunter2, expose: *t}",
}

func TestNoMistakeShowsTheToken(t *testing.T) {
	t.Setenv("THE_TOKEN", "hunter2")
	for _, content := range append(tokenMistakes(), tokenInExpose...) {
		c := newConfigured(t, content)
		require.Error(t, c.Err(), content)
		assert.NotContains(t, fmt.Sprint(c.Err(), c.logs.All()), "hunter", content)
	}
}

func TestNoReloadShowsTheToken(t *testing.T) {
	t.Setenv("THE_TOKEN", "hunter2")
	synctest.Test(t, func(t *testing.T) {
		c := newConfigured(t, "", served).run()
		for _, content := range append(tokenMistakes(), tokenInExpose...) {
			c.edit(content)
			status := c.status()
			assert.True(t, status.Problem != "" || status.NeedsRestart != nil, content)
			assert.NotContains(t, c.get("dashboard/data"), "hunter", content)
			for _, entry := range c.logs.TakeAll() {
				assert.NotContains(t, fmt.Sprint(entry.Message, entry.ContextMap()), "hunter", content)
			}
		}
	})
}

func TestNoVariableShowsTheToken(t *testing.T) {
	for name, value := range map[string]string{
		"POOLFX_ACTUATOR_TOKENS": "hunter2", "POOLFX_TOKEN": "hunter2", "POOLFX_ACTUATOR_ADDR": "hunter2-of-the-code",
		"POOLFX_ACTUATOR_TOKEN: hunter2": "=", "POOLFX_TOKEN hunter2": "",
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			c := newConfigured(t, orderPool("core-size: 3"), poolfx.Actuator(actuator.Config{Token: "hunter2-of-the-code"}))
			said := strings.ReplaceAll(fmt.Sprint(c.Err(), c.logs.All()), c.path, "")
			assert.Contains(t, said, "POOLFX_")
			assert.NotContains(t, said, "hunter")
		})
	}
}
