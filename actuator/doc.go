// Package actuator shows an application's pools and commands over HTTP, and
// lets an operator retune them: health probes, Prometheus metrics, thread dumps,
// a diagnosis and a live dashboard. Paths and JSON follow Spring Boot 3, and
// meter names follow Micrometer.
package actuator
