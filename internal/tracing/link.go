package tracing

import "slices"

// A Link names a span, as W3C's trace context does, and keeps nothing else of its context alive.
// The zero Link names none.
type Link struct {
	TraceID [16]byte
	SpanID  [8]byte
	Flags   byte
	Remote  bool
	State   string
}

func (l Link) isUnsampled() bool { return l.Flags&1 == 0 }

// Links are those of one span.
type Links []Link

// mostLinks is as many as OpenTelemetry's SDK keeps by default.
const mostLinks = 128

// Add adds a link that is not there yet. Once there are too many, one to a span that is sampled
// replaces one that is not, and so leads nowhere.
func (ls *Links) Add(l Link) {
	at := len(*ls)
	if at == mostLinks {
		if l.isUnsampled() {
			return
		}
		at = slices.IndexFunc(*ls, Link.isUnsampled)
	}
	switch {
	case at < 0, l == Link{}, slices.Contains(*ls, l):
	case at == len(*ls):
		*ls = append(*ls, l)
	default:
		(*ls)[at] = l
	}
}
