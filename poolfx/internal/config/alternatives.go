package config

import (
	"slices"

	"github.com/threadpool/threadpool/internal/setting"
)

// clearAlternatives completes the overrides of one source. Where they choose one of the
// table's alternatives, such as a job's cron, it overrides the others with zero at the
// same place. From there on, precedence, origins and reloads need no special case.
func (s *Section[C]) clearAlternatives(source overrides) {
	if s.Table.Alternatives == nil {
		return
	}
	for member := range s.Members {
		var given C
		for _, row := range s.Table.Rows {
			if o := source[s.address(member, row.Key)]; o.set {
				_ = row.Parse(&given, o.value) // if it is invalid, that has been reported
			}
		}
		chosen, cleared := s.Table.Choice(given)
		for _, row := range cleared {
			if a := s.address(member, row.Key); !source[a].set {
				source[a] = override{value: row.Get(given).Text, set: true, at: source[s.address(member, chosen.Key)].at}
			}
		}
	}
}

// alternativeDiffers reports whether key is one of the alternatives, and the reload changes
// any of them. It must then set them all, since a POST may have chosen another.
func (s *Section[C]) alternativeDiffers(r *reload, member string, key *setting.Key) bool {
	return s.Table.IsAlternative(key) && slices.ContainsFunc(s.Table.Rows, func(row setting.Row[C]) bool {
		return s.Table.IsAlternative(row.Key) && r.differs(s.address(member, row.Key))
	})
}
