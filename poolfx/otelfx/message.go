package otelfx

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/threadpool/threadpool/internal/tracing"
)

// messagingAttributes are those that OpenTelemetry's conventions give a span that processes a message.
func messagingAttributes(m *tracing.Message) []attribute.KeyValue {
	if m.Subject == "" {
		return nil
	}
	return []attribute.KeyValue{
		attribute.String("messaging.system", "nats"),
		attribute.String("messaging.operation.type", "process"),
		attribute.String("messaging.operation.name", "process"),
		attribute.String("messaging.destination.name", text(m.Subject)),
		attribute.String("messaging.nats.stream", m.Stream),
		attribute.String("messaging.consumer.group.name", m.Consumer),
		attribute.String("messaging.message.id", strconv.FormatUint(m.Sequence, 10)),
		attribute.Int("messaging.message.body.size", m.BodySize),
	}
}

// A header is a message's, as a [propagation.TextMapCarrier]. NATS keeps the letter case of
// names, and publishers write both traceparent and Traceparent.
type header map[string][]string

// Get returns the first value. W3C lets baggage and tracestate be split over several headers, so
// it joins theirs.
func (h header) Get(name string) string {
	values := slices.Clone(h[name])
	for other, more := range h {
		if other != name && strings.EqualFold(other, name) {
			values = append(values, more...)
		}
	}
	values = slices.DeleteFunc(values, func(v string) bool { return v == "" })
	if name != "baggage" && name != "tracestate" {
		values = values[:min(len(values), 1)]
	}
	return strings.Join(values, ",")
}

func (h header) Keys() []string { return slices.Collect(maps.Keys(h)) }

// Set does nothing, since the header is only read.
func (header) Set(string, string) {}
