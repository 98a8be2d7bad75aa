package actuator

import (
	"cmp"
	"mime"
	"net/http"
	"strconv"
	"strings"
)

const (
	springV3  = "application/vnd.spring-boot.actuator.v3+json"
	springV2  = "application/vnd.spring-boot.actuator.v2+json"
	plainText = "text/plain"
)

// negotiate returns the media type that r likes best, among those of JSON and any
// others. A tie goes to the first, because Spring Boot Admin takes plain JSON for Boot
// 1's formats. So does a request that likes none: a probe must not fail for its Accept.
func negotiate(r *http.Request, others ...string) string {
	best, most := springV3, liking{}
	for _, offer := range append([]string{springV3, springV2, "application/json"}, others...) {
		if l := likingFor(r, offer); l.quality > most.quality || l.quality > 0 && l.quality == most.quality && l.exactness > most.exactness {
			best, most = offer, l
		}
	}
	return best
}

// A liking is what the most exact entry of an Accept header says of a media type.
type liking struct {
	quality   float64
	exactness int // 1 for */*, 2 for text/*, 3 for text/plain
}

func likingFor(r *http.Request, offer string) (l liking) {
	family, _, _ := strings.Cut(offer, "/")
	exactness := map[string]int{"*/*": 1, family + "/*": 2, offer: 3}
	for entry := range strings.SplitSeq(strings.Join(r.Header.Values("Accept"), ","), ",") {
		if name, params, _ := mime.ParseMediaType(entry); exactness[name] > l.exactness {
			l.quality, _ = strconv.ParseFloat(cmp.Or(params["q"], "1"), 64) // 0 if it is not a number
			l.exactness = exactness[name]
		}
	}
	return l
}
