// Package actuator shows an application's pools, feeds, commands, batchers and jobs over HTTP,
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
//	GET, POST /actuator/feeds[/{name}]     feeds: backlog and dead letters; pause and replay
//	GET, POST /actuator/commands[/{name}]  commands: settings, breaker and outcomes
//	GET       /actuator/batchers[/{name}]  batchers: pending items, sizes and failures
//	GET, POST /actuator/scheduledtasks     jobs: times and results; POST to /{name}
//	GET       /actuator/dashboard          all of it on one live page
//
// A name that a path cannot hold, such as "..", goes in ?name= instead.
//
// poolfx.Module builds the [Handler] and serves it. Without fx, call [New].
// [Config] says what is exposed, and what needs the token.
//
// Spring's v3 and v2 media types and its lists in a query work. A thread dump lacks the counts
// and lock names that Go does not record. An error is {"status", "error", "message"}. Where
// only health is exposed, its components are listed only for a caller with the token.
//
// # Changing settings
//
// A POST has live settings under the names and with the JSON types that a GET shows. A string
// is read as in the configuration file. A queueCapacity with no limit is -1 or "unbounded". A
// zero that would stand for a default, such as a command's timeout of "0s", is refused. Fields
// that are left out do not change, so a maximum declared as 0 still follows the core size. A
// configuredLevel of null restores the level that the app began with. The status is:
//
//	200  applied, and the body is the new state; loggers gives 204
//	400  bad JSON, an unknown field, one that is not live, or impossible settings
//	401  the token is missing or wrong
//	403  no token is configured, so writes are off
//	404  the name is unknown, or the endpoint is not exposed
//	409  a setting does not have the value that ?expect={"corePoolSize":8} gives it
//	413  the body is over 64 KiB
//
// # Findings
//
// Whatever has had no success in three attempts, or since one that lost work, is failing until it succeeds.
// So is one key of a pool, though a key whose only task has failed for good is forgotten after a day.
// A finding that says nothing new is not logged again.
//
// The other findings come from samples, taken once a second, of the last 10 s. A queue is
// full at nine tenths of its capacity, and "most" means at least ten, and at least half.
// These findings have further thresholds:
//
//   - saturated: all workers are busy and the queue is full, or submitters are blocked.
//   - backlog: for 5 s tasks have waited for workers, and the queue is growing, or every
//     worker is long-lived, or a new task would wait 10 s. A queue no longer than the pool
//     is left alone.
//   - stuck: the 50 oldest tasks are listed. Long-lived tasks, which call UntilDrain or belong
//     to an fx hook, are exempt. So is a pool with DisableTiming.
//   - hot-key: one key has half of a full queue, or has filled KeyQueueCapacity, or for 5 s
//     has had a line that now holds 100 tasks or 10 s of work.
//   - retrying: most attempts led to a backoff, or tasks in backoff have half of a full queue.
//   - deferred: the queue is full, and half of it waits for something other than workers.
//   - ceiling: for 5 s an adaptive pool has wanted to grow past its maximum.
//   - blocked: a feed's partition has waited 5 s for a message that must be tried again.
//   - open: a breaker that has tripped is logged only while calls come.
//
// # The suggested size
//
// It is arrivals a second times the mean run time, over 0.8, plus one for each long-lived
// task. Arrivals include rejected tasks, and each retry adds to them. A delayed task counts
// once it is due, and one key's line only as fast as it runs. The window is the last 10 s,
// extended up to two minutes until it has 30 finished tasks. In an overload that began within it,
// only the time since then counts. With a queue longer than the pool, the size is also enough to
// clear that within a minute, and no less than the present one. There is none if most attempts
// fail, if the failures may account for most of the run time, or if the pool is paused or held back by
// its rate. It is never more than would reach that rate. The message adds a warning if
// tasks are stuck or deferred, submitters are slowed down, or the load looks bursty.
//
// # Thread dumps
//
// A dump stops the world, so one is taken only for a request with the token: for threaddump,
// for a stack that is unfolded on the dashboard, or for executors/{name} when that pool has a
// task that got stuck after the last dump.
//
// Past 64 MiB of stacks a dump leaves out the remaining goroutines, and says how many,
// in JSON as omittedThreads. At most two dumps are held for clients that read slowly. Further
// clients share the newer, whose time is in Last-Modified.
package actuator
