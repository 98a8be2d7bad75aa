// Package tracing tests otelfx with OpenTelemetry's SDK, which the root module must not require.
package tracing
