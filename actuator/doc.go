// Package actuator shows an application's pools, commands and jobs over HTTP,
// and lets an operator retune them. Paths and JSON follow Spring Boot 3, and meter
// names follow Micrometer.
//
//	GET       /actuator                    links to the exposed endpoints
//	GET       /actuator/health[/{name}]    overall, liveness, readiness, or one indicator
//	GET       /actuator/info               the build
//	GET       /actuator/metrics[/{name}]   meters, filtered by ?tag=name:orders
//	GET       /actuator/prometheus         the scrape
//	GET       /actuator/threaddump         goroutines with workers' names, as JSON or text
//	GET, POST /actuator/loggers[/ROOT]     the log level
//	GET, POST /actuator/executors[/{name}] pools: settings, counts and diagnosis
//	GET, POST /actuator/commands[/{name}]  commands: settings, breaker and outcomes
//	GET, POST /actuator/scheduledtasks     jobs: times and results; POST to /{name}
//	GET       /actuator/dashboard          all of it on one live page
//
// A name that a path cannot hold, such as "..", goes in ?name= instead.
//
// poolfx.Module builds the [Handler] and serves it. Without fx, call [New].
// [Config] says what is exposed, and who may write or see stacks.
package actuator
