// Package threadpool is the root of the poolfx module, and exports nothing. Start
// with [github.com/threadpool/threadpool/poolfx] in an fx app, or with
// [github.com/threadpool/threadpool/executor] without fx.
package threadpool

// Given the module's path, go get records checksums only for what this package
// imports. Without this import, an app that upgrades would not build until it had
// run go mod tidy, whenever poolfx has gained a dependency.
import _ "github.com/threadpool/threadpool/poolfx"
