// Package natsfx feeds a pool from a NATS JetStream stream. Every process that
// declares the same [Feed] shares one durable pull consumer, so adding a
// process adds capacity, and the backlog outlives them all.
//
// Delivery is at least once. A message is handled again if its process dies, or
// loses the broker, between the handler's work and the ack. Handlers must be
// idempotent.
//
// What the broker is told depends on how the [Handler] ends:
//
//	it returns nil              ack, once its follow-up work has succeeded
//	it returns ErrPoison        terminate, once the message is kept as a dead letter
//	any other error, or panic   nak, with a delay that doubles at each delivery
//	its follow-up work fails    the same
//	that, for the last time     as for ErrPoison
//	it is queued or running     in progress, so it may outlast the ack wait
//	it outlives its context     nothing, so the ack wait takes it to another worker
//	the pool drops it           nak, for another process to take
//	the pool is paused          the same, unless it has started or is on its last delivery
//
// An answer counts only once the broker has confirmed it. None is sent for a
// message whose consumer has since been deleted and made anew.
//
// With [Config].Partitions, the processes also keep to the order of each partition.
//
// A feed pulls only what its pool has room for. When the app stops, it ceases
// pulling, finishes what it holds and has its acks confirmed, all before
// the stop hooks of the connection and of whatever the handler injects.
//
// [ScheduleLock] uses the same connection to run a scheduled job once across a fleet.
//
// Programs that do not import this package link nothing of NATS.
//
// # Pulling
//
// A pull stays open for up to 250 ms. If its room is gone by the time that a message
// arrives, the message waits in the feed for the next free slot. A message that is
// delivered again while this process still holds it is not started a second time,
// unless its handler has outlived its context.
//
// A feed holds up to two messages for each worker, and a reserve of up to 256 more, all within the pool's
// room. The reserve grows by one for each message whose handler succeeds within 10 ms of its arrival. It
// goes back to none at any other message, at one on its last delivery, and when the backlog runs out. It
// waits in the feed, and leaves the pool's queue to other tasks. If handlers turn slow, the feed keeps
// the messages that it has, but a stop gives the reserve back once that has waited for a second.
//
// For a pool with a Rate, the feed asks for no more than can start in a second, or for one. A stop gives
// back any more than that, such as the messages of many partitions, unless they are on their last delivery.
//
// A pull also has a limit in bytes, between 32 KiB and 4 MiB. It follows what the network
// carries in a second, or in a quarter of AckWait if that is less, and keeps to
// MaxRequestMaxBytes. A larger message is pulled by itself, and the feed waits for it
// however long it takes.
//
// A DeliverLastPerSubject consumer is pulled one message at a time, until a message arrives
// that was published after the feed started. Before that, nats-server 2.15 skips any that
// exceeds a pull's limit.
//
// # Answering
//
// An answer follows the task's AfterExecute hooks, and the end of its follow-up work: the tasks and batch
// items that are submitted with the handler's context, to any pool, and those that they submit. A message
// that waits for those takes no room in its pool. Tasks with a Delay, loops, groups, commands and a batcher's
// Do are not waited for. A failure does not count if it was read from a future, or if OnAbandon saved the
// work. The message's span ends with the handler, and has the outcome that the handler's result alone would have.
//
// Acks that are sent together share one confirmation. If the consumer's leader changes in the midst of
// them, some may be counted though their messages are delivered again.
//
// Progress is reported each quarter of
// AckWait. An answer that the broker refuses or never gets counts as an ack error, and its
// message comes back after AckWait. While acks are refused, the feed pulls only every ten seconds.
//
// The broker applies an ack to whichever message has that sequence now, so a feed checks
// that its consumer is still the same one before it answers. One check, a CONSUMER.INFO
// request, serves for 100 ms, so a busy feed makes up to ten a second for each partition. A
// stream that is deleted, made anew and delivered from within that time and a round trip can go
// unnoticed. Otherwise the old consumer's messages are handled and logged, but not answered.
//
// Progress ceases when a handler runs on after its context has ended, but a late success is
// still acked. While such handlers occupy all of a pool's workers, the feed lets go of its
// queued messages in the same way.
//
// # Failing messages
//
// The nth first delivery in a row to fail delays pulling by n × 10 µs, until any message
// succeeds. When more messages are being retried than the pool has workers, MaxRetryDelay
// stretches to 2 × those messages × the handler's time ÷ the workers, up to an hour.
//
// From its tenth delivery, a message that fails becomes a dead letter if this process has seen it
// fail before, on its ninth or later, and has seen another message succeed in between. That does not
// apply to an error with a RetryAfter, to partitions, or under an explicit MaxDeliver, -1 included.
// Deliveries that an open breaker refused in this process are not counted.
//
// Under a MaxDeliver, a message that an open breaker refuses is not given back: it is tried again
// in this process. So is the storing of a dead letter for a message on its last delivery. Neither
// takes room in the pool, and the feed does not pull while 64 messages wait in these ways.
//
// # Partitions
//
// Each partition is a consumer with a MaxAckPending of 1. While the pool has any room, the feed
// has a pull open on each partition of which it holds no message, so it may come to hold one
// for each beyond that room. While the feed has a reserve, one pull brings several messages, each after the
// ack of the one before. If the broker has confirmed no progress on a message for AckWait,
// its handler is cancelled or not started, and it gets no answer whatever the result. Follow-up
// work that it has submitted goes on.
//
// # Health
//
// A feed is DOWN while the connection is down or has been silent or blocked for five seconds,
// while pulls, acks or checks of the consumer fail, while a dead letter cannot be stored, and while
// its pool is shut down or has only hung workers. A pause is no fault.
//
// # Stopping
//
//  1. All the app's feeds cease pulling at the first stop hook. An open pull is left to end.
//  2. The messages that are held get handled and acked.
//  3. When nine tenths of the time from step 1 to the drain's cutoff have passed, whichever
//     stop hook is running, queued messages are given back, without waiting for Dropped
//     hooks. Running handlers are cancelled, and their messages are answered as they return.
//     The message of a handler that still runs at the cutoff comes back after AckWait.
//     Any of these that is on its last delivery becomes a dead letter instead.
//  4. The feed waits for the broker to confirm the acks: two seconds for one that is away,
//     and about five for one that is connected but silent.
//
// Stop returns an error if step 3 gave anything back or left it running, or if step 4 failed.
package natsfx
