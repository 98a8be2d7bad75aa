package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each measurement checks that its tasks ran, and panics if not.
func TestEveryContenderCanBeMeasured(t *testing.T) {
	sections, err := allSections("2:3,20:2")
	require.NoError(t, err)
	for c := range casesOf(sections) {
		if c.name == againstRelease {
			continue
		}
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
		atMost("", 0.5, ns, "us", "slow"), atMost("", 0.5, ns, "us", "slow", "fast"),
	}}
	results, err := compare(c, 3, func(id string) (figures, error) {
		next := samples[id][0]
		samples[id] = samples[id][1:]
		return figures{ns: next}, nil
	})
	require.NoError(t, err)

	var out strings.Builder
	printRun(&out, c, results)
	assert.Regexp(t, `(?s)met +0.30 .*MISSED 0.75 `, out.String())
}

func TestABadGridIsRefused(t *testing.T) {
	_, err := allSections("8x64")
	require.ErrorContains(t, err, "producers:workers")
}

func TestATableHasTheMedianAndRangeAndMarksAnyMiss(t *testing.T) {
	c := benchCase{name: "case", targets: []target{atMost("Met", 0.9, ns, "us", "peer"), atMost("Missed once", 0.5, ns, "us", "peer").minor()}}
	c.targets = append(c.targets, atMost("Minor", 0.9, ns, "us", "peer").minor())
	all := results{}
	for _, us := range []float64{80, 20, 40} {
		all["case"] = append(all["case"], run{"us": {ns: us}, "peer": {ns: 100}})
	}
	got := tables([]section{{"tasks", []benchCase{c}}}, all)["tasks"]
	assert.Contains(t, got, "| Met | 40 ns | peer, 100 ns | 0.40 (0.20–0.80) | 0.9 |\n")
	assert.Contains(t, got, "| Missed once | 40 ns | peer, 100 ns | **0.40 (0.20–0.80)** | 0.5 |\n")
	assert.NotContains(t, got, "Minor")
}

func TestEveryTableHasItsPlaceInTheDocs(t *testing.T) {
	sections, err := allSections(*grid)
	require.NoError(t, err)
	all := results{}
	for c := range casesOf(sections) {
		all[c.name] = []run{{}}
	}
	root, pieces := t.TempDir(), tables(sections, all)
	require.NoError(t, os.Mkdir(filepath.Join(root, "docs"), 0o700))
	read := func(root, page string) string {
		text, err := os.ReadFile(filepath.Join(root, page))
		require.NoError(t, err)
		return string(text)
	}
	for _, page := range pages {
		require.NoError(t, os.WriteFile(filepath.Join(root, page), []byte(read("../..", page)), 0o600))
	}
	require.ErrorContains(t, publish(root, pieces), `"setting"`)

	pieces["setting"] = "On a test's machine.\n"
	require.NoError(t, publish(root, pieces))
	for name, piece := range pieces {
		assert.Contains(t, read(root, pages[0])+read(root, pages[1]), "<!-- figures:"+name+" -->\n"+piece+"<!-- /figures -->")
	}
}
