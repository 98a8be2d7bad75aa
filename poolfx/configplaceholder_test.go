package poolfx_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func setVariables(t *testing.T) {
	for name, value := range map[string]string{
		"A": "a", "lower": "l", "EMPTY": "", "INDIRECT": "${A}", "UNDEFINED_IN_POD": "$(SECRET_REF)", "LONG": strings.Repeat("x", 5000),
	} {
		t.Setenv(name, value)
	}
}

func TestPlaceholders(t *testing.T) {
	setVariables(t)
	for written, want := range map[string]string{
		"${A}":                       "a",
		"${lower}":                   "l",
		"${A:b}":                     "a",
		"${UNSET:b}":                 "b",
		"${UNSET:-b}":                "b",
		"${EMPTY:b}":                 "b",
		"${UNSET:}":                  "",
		"${UNSET:host:80}":           "host:80",
		"x-${A}-${UNSET:b}}":         "x-a-b}",
		"${UNSET:<${UNSET2:${A}}>}!": "<a>!",
		"${A:${UNSET}}":              "a",
		"${A:?it is needed}":         "a",
		"$A ${A $(1)":                "$A ${A $(1)",
	} {
		c := newConfigured(t, orderPool("thread-name-prefix: '"+written+"'"))
		assert.Equal(t, want+"%d", c.orders().ThreadNameFormat, written)
	}

	t.Setenv("POOLFX_EXECUTORS_ORDERPOOL_CORESIZE", "${UNSET:1}${UNSET:2}")
	assert.Equal(t, 12, newConfigured(t, "").orders().CorePoolSize)
}

func TestPlaceholdersThatCannotBeFilled(t *testing.T) {
	setVariables(t)
	for written, want := range map[string]string{
		"${UNSET}":            "the variable UNSET is not set",
		"a-${EMPTY}":          "the variable EMPTY is not set, or is empty",
		"${UNSET:${UNSET2}}":  "the variable UNSET2 is not set",
		"${UNSET:?needed}":    "the variable UNSET is not set",
		"${UNSET:-1}":         "1 to a shell but -1 to Spring",
		"${app.pool.size:5}":  "must name an environment variable",
		"${}":                 "must name an environment variable",
		"${${A}}":             "must name an environment variable",
		"${UNSET:${A}":        "no closing brace",
		"${A}${A":             "no closing brace",
		"${INDIRECT}":         "the variable INDIRECT holds a ${...} of its own",
		"${LONG}${LONG}":      "longer than 8 KiB",
		"pod-$(POD_NAME)":     "$(POD_NAME) was not expanded",
		"${UNDEFINED_IN_POD}": "$(SECRET_REF) was not expanded",
		strings.Repeat("${UNSET:", 40) + strings.Repeat("}", 40): "nested more than 32 deep",
	} {
		mistakes := newConfigured(t, orderPool("thread-name-prefix: '"+written+"'")).mistakes()
		require.Len(t, mistakes, 1, written)
		assert.Contains(t, mistakes[0], "app.yaml:4: poolfx.executors.orderPool.thread-name-prefix = ")
		assert.Contains(t, mistakes[0], want)
	}
}

func TestAPlaceholderNeverBecomesTheToken(t *testing.T) {
	const file = "poolfx.actuator:\n  expose: executors\n  token: "
	t.Setenv("ADMIN_TOKEN", "0012")
	newConfigured(t, file+"${ADMIN_TOKEN}").post("executors/orderPool", `{"corePoolSize": 3}`)
	assert.Equal(t, http.StatusForbidden, newConfigured(t, file+"${UNSET:}").request("POST", "executors/orderPool", "{}").Code)

	for written, want := range map[string]string{
		"${UNSET}": "the variable UNSET is not set", "$(ADMIN_TOKEN)": "$(ADMIN_TOKEN) was not expanded", "${env:ADMIN_TOKEN}": "in capitals",
	} {
		assert.Contains(t, newConfigured(t, file+written).mistakes()[0], want)
	}
	t.Setenv("POOLFX_ACTUATOR_TOKEN", "$(SECRET_REF)")
	assert.Contains(t, newConfigured(t, "").mistakes()[0], "POOLFX_ACTUATOR_TOKEN: poolfx.actuator.token: $(SECRET_REF) was not expanded")
}
