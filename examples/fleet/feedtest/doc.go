// Package feedtest holds natsfx's tests against a real nats-server. They are in
// this module so that the server stays out of the library's go.mod.
package feedtest
