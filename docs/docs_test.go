// Package docs_test keeps the manual true to the code.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var repo = os.DirFS("..")

// filesEnding returns the text of the repository's files with a suffix, by path.
func filesEnding(t *testing.T, suffix string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	require.NoError(t, fs.WalkDir(repo, ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && name != "." && (d.Name()[0] == '.' || d.Name() == "testdata"):
			return fs.SkipDir
		case strings.HasSuffix(name, suffix):
			text, err := fs.ReadFile(repo, name)
			texts[name] = string(text)
			return err
		}
		return nil
	}))
	require.NotEmpty(t, texts)
	return texts
}

// unindented returns text as whole lines, with single spaces between words.
func unindented(text string) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		b.WriteString("\n" + strings.Join(strings.Fields(line), " "))
	}
	return b.String() + "\n"
}

// Each snippet is a run of lines from a file that `make test` compiles.
func TestGoSnippetsComeFromCompiledCode(t *testing.T) {
	var sources []string
	for _, text := range filesEnding(t, ".go") {
		sources = append(sources, unindented(text))
	}
	snippets := 0
	for page, text := range filesEnding(t, ".md") {
		for _, match := range regexp.MustCompile("(?s)```go\r?\n(.*?)[ \t]*```").FindAllStringSubmatch(text, -1) {
			snippets++
			snippet := unindented(match[1])
			found := slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, snippet) })
			assert.True(t, found, "%s has a snippet that is in no Go file:\n%s", page, match[1])
		}
	}
	require.NotZero(t, snippets)
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := filesEnding(t, ".md")
	for page, text := range pages {
		prose := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`").ReplaceAllString(text, "")
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(prose, -1) {
			target := page
			if link[1] != "" {
				target = path.Join(path.Dir(page), link[1])
			}
			_, err := fs.Stat(repo, target)
			if assert.NoError(t, err, "%s links to %s", page, link[1]) && link[2] != "" {
				assert.Contains(t, anchors(pages[target]), link[2], "%s links to a heading of %s", page, target)
			}
		}
	}
}

// anchors returns the fragments that GitHub gives a page's headings.
func anchors(page string) (fragments []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		words := regexp.MustCompile(`[^\pL\pN _-]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		fragments = append(fragments, strings.ReplaceAll(words, " ", "-"))
	}
	return fragments
}
