package actuator

import (
	"context"
	"net/http"
)

// A HealthIndicator adds a component to /actuator/health. It never affects
// liveness.
type HealthIndicator struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	// Name is the component's name, such as "db".
	Name string

	// Check returns nil for UP. An error, a panic, or no answer within three
	// seconds is DOWN. It runs when health is asked for, one call at a time unless
	// a call ignores the end of its context. The next then starts beside it, after a
	// pause that doubles from three seconds to five minutes while calls go on hanging.
	// With 32 left hanging, none starts until one returns.
	Check func(ctx context.Context) error

	// Readiness makes DOWN fail /actuator/health/readiness as well.
	Readiness bool
}

// An Endpoint adds /actuator/<Name>. It is listed in the index and follows
// [Config.Expose] as the built-in endpoints do.
type Endpoint struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	// Name is made of letters, digits, "-" and "_".
	Name string

	// Read answers a GET that has the token, or any GET if [Config.Expose] lists
	// the endpoint by its name. It may be nil.
	Read http.Handler

	// Write answers a POST that has the token and a body of at most 64 KiB. It
	// may be nil.
	Write http.Handler
}
