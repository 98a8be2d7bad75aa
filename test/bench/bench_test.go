package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each measurement checks that its tasks ran, and panics if not.
func TestEveryContenderCanBeMeasured(t *testing.T) {
	cases, err := allCases("2:3,20:2")
	require.NoError(t, err)
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			results := map[string]figures{}
			for _, contender := range c.contenders {
				results[contender] = c.measure(contender, max(c.n/1000, 2))
			}
			for _, target := range c.targets {
				for _, contender := range append(target.peers, target.subject) {
					assert.Contains(t, results[contender], target.unit, contender)
				}
			}
		})
	}
}

func TestTheReportComparesMediansWithTheBestPeer(t *testing.T) {
	samples := map[string][]float64{"case/us": {900, 30, 10}, "case/fast": {40, 1, 50}, "case/slow": {100, 100, 100}}
	c := benchCase{name: "case", contenders: []string{"us", "fast", "slow"}, targets: []target{
		atMost(0.5, ns, "us", "slow"), atMost(0.5, ns, "us", "slow", "fast"),
	}}
	results, err := compare(c, 3, func(id string) (figures, error) {
		next := samples[id][0]
		samples[id] = samples[id][1:]
		return figures{ns: next}, nil
	})
	require.NoError(t, err)

	var out strings.Builder
	printCase(&out, c, results)
	assert.Regexp(t, `(?s)met +0.30 .*MISSED 0.75 `, out.String())
}

func TestABadGridIsRefused(t *testing.T) {
	_, err := allCases("8x64")
	require.ErrorContains(t, err, "producers:workers")
}
