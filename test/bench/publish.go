package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

// pages are the docs that hold figures, from the repository's root.
var pages = []string{"README.md", "docs/performance.md"}

// A place is where a page has one piece of the figures.
var place = regexp.MustCompile(`(?s)(<!-- figures:(.*?) -->\n).*?(<!-- /figures -->)`)

// publish replaces the figures in the pages under root. It writes nothing if a page asks
// for a piece that is missing.
func publish(root string, pieces map[string]string) error {
	filled := map[string]string{}
	for _, page := range pages {
		path := filepath.Join(root, page)
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		filled[path] = place.ReplaceAllStringFunc(string(text), func(old string) string {
			parts := place.FindStringSubmatch(old)
			piece, ok := pieces[parts[2]]
			if !ok {
				err = fmt.Errorf("%s has a place for %q, which the benchmark does not write", page, parts[2])
			}
			return parts[1] + piece + parts[3]
		})
		if err != nil {
			return err
		}
	}
	for path, text := range filled {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}
