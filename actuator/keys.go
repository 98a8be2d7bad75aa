package actuator

const (
	keysShown    = 5
	keyRunesKept = 64
)

// A keyView is users' data, such as a customer's address.
type keyView struct {
	Key     string `json:"key"`
	Waiting int    `json:"waiting"` // behind its first task
}

func (p *watchedPool) longestKeys() (views []keyView) {
	for _, load := range p.Pool.Seam().LongestKeys(keysShown) {
		views = append(views, keyView{clipped(load.Key), load.Waiting})
	}
	return views
}

func clipped(key string) string {
	runes := 0
	for i := range key {
		if runes++; runes > keyRunesKept {
			return key[:i] + "…"
		}
	}
	return key
}
