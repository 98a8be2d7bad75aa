// Package browser tests the dashboard in a headless browser.
package browser
