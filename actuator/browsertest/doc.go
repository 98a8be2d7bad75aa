// Package browsertest drives the dashboard in headless Chromium. It is a module
// of its own so that the library's users do not inherit chromedp.
package browsertest
