package executor

import "github.com/threadpool/threadpool/internal/access"

type kindDoor = access.KindDoor[kind]

var _ = Pool{kindDoor: kindDoor{}} // only other packages open the door, and the linter does not see them

// kind describes pools to the actuator and to poolfx.
type kind struct{}

// Declared returns p's settings as they were given, without the defaults.
func (kind) Declared(p *Pool) Config {
	p.lock()
	defer p.unlock()
	return p.cfg.declared
}
