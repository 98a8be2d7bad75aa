// Package broker runs a real nats-server inside the calling process, for the
// tests of natsfx that are beside it.
package broker

import (
	"errors"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// AnyPort has Start choose a free port.
const AnyPort = server.RANDOM_PORT

// Start serves JetStream on a loopback port, with its streams in dir. If dir is
// empty, JetStream is off.
func Start(dir string, port int) (*server.Server, error) {
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: port,
		JetStream: dir != "", StoreDir: dir,
		NoSigs: true, // the app decides when it stops
	})
	if err != nil {
		return nil, err
	}
	s.Start()
	if !s.ReadyForConnections(20 * time.Second) {
		Stop(s)
		return nil, errors.New("the embedded nats-server did not start")
	}
	return s, nil
}

// Stop shuts s down and waits for that.
func Stop(s *server.Server) {
	s.Shutdown()
	s.WaitForShutdown()
}
