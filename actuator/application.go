package actuator

import (
	"maps"
	"slices"
	"strings"

	"github.com/threadpool/threadpool/internal/setting"
)

// applicationView has the settings that belong to no pool or command.
type applicationView struct {
	Settings applicationSettings `json:"settings"`
	Origins  map[string]origin   `json:"origins"`
}

type applicationSettings struct {
	actuatorSettings
	shutdownSettings
}

type actuatorSettings struct {
	Addr   string `json:"addr" key:"addr"`
	Token  string `json:"token" key:"token"` // only whether there is one
	Expose string `json:"expose" key:"expose"`
}

type shutdownSettings struct {
	AwaitTermination duration `json:"awaitTermination,omitzero" key:"await-termination"`
}

func (h *Handler) exposed() []string { return slices.Sorted(maps.Keys(h.routes)) }

func (h *Handler) application() applicationView {
	var s applicationSettings
	s.Addr, s.Expose = h.addr, strings.Join(h.exposed(), ", ")
	if h.policy.token != nil {
		s.Token = "******"
	}
	if budget := h.app().AwaitTermination; budget != nil {
		s.AwaitTermination = duration(budget())
	}
	origins := h.origins(setting.Actuator, "", flatten(s.actuatorSettings))
	maps.Copy(origins, h.origins(setting.Shutdown, "", flatten(s.shutdownSettings)))
	return applicationView{s, origins}
}
