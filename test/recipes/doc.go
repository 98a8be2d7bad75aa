// Package recipes tests the snippets of docs/recipes.md against the libraries that they are for.
package recipes
