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
//	it returns nil              ack
//	it returns ErrPoison        terminate: the message is never delivered again
//	any other error, or panic   nak, with a delay that doubles at each delivery
//	it is queued or running     in progress, so it may outlast the ack wait
//	it outlives its context     nothing, so the ack wait takes it to another worker
//	the pool drops it           nak, for another process to take
//
// An answer counts only once the broker has confirmed it. None is sent for a
// message whose consumer has since been deleted and made anew.
//
// A feed pulls only what its pool has room for. When the app stops, it ceases
// pulling, finishes what it holds and has its acks confirmed, all before
// the stop hooks of the connection and of whatever the handler injects.
//
// [ScheduleLock] uses the same connection to run a scheduled job once across a fleet.
//
// Programs that do not import this package link nothing of NATS.
package natsfx
