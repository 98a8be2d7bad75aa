package actuator

// Config says where the actuator is served, and to whom. The zero value opens
// no port, exposes only health and allows no writes.
type Config struct {
	// Addr is the host and port of the actuator's own server, such as
	// "127.0.0.1:8081". Empty means that it has none.
	Addr string

	// Token is what writes must send as "Authorization: Bearer <Token>". Once
	// it is set, thread dumps and stacks need it too. Empty turns writes off.
	Token string

	// Expose lists the endpoints to serve, such as "health" and "prometheus",
	// or "*" for all. Empty means only health or, with Addr, all of them; but
	// then threaddump is left out unless Addr is loopback or Token is set.
	Expose []string
}
