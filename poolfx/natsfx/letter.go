package natsfx

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The headers of a dead letter. They are stored data, which docs/fleet.md describes.
const (
	subjectHeader    = "Poolfx-Subject"
	sequenceHeader   = "Poolfx-Sequence"
	publishedHeader  = "Poolfx-Published"
	deliveriesHeader = "Poolfx-Deliveries"
	errorHeader      = "Poolfx-Error"

	// originalPrefix goes before the names of the message's own headers that are reserved.
	originalPrefix = "Poolfx-Original-"
)

// isReserved reports whether a header would mean something to the broker, or to the reader of a dead letter.
func isReserved(name string) bool {
	name = strings.ToLower(name)
	return strings.HasPrefix(name, "nats-") || strings.HasPrefix(name, "poolfx-")
}

// A letter is a message that a feed has given up on. Its Delivery is the last that it had.
type letter struct {
	Message
	reason string
}

func (l letter) header() nats.Header {
	header := nats.Header{
		subjectHeader:    {l.Subject},
		sequenceHeader:   {strconv.FormatUint(l.Sequence, 10)},
		publishedHeader:  {l.Published.UTC().Format(time.RFC3339Nano)},
		deliveriesHeader: {strconv.Itoa(l.Delivery)},
		errorHeader:      {l.reason},
	}
	for name, values := range l.Header {
		if isReserved(name) {
			name = originalPrefix + name
		}
		header[name] = values
	}
	return header
}

// A storedLetter is a message of the dead letters' stream, as the broker's API returns it.
type storedLetter struct {
	Sequence uint64    `json:"seq"`
	Header   []byte    `json:"hdrs"`
	Data     []byte    `json:"data"`
	Time     time.Time `json:"time"`
}

// open returns the letter, or an error if something else has been stored among the letters.
func (s storedLetter) open() (l letter, err error) {
	header, err := nats.DecodeHeadersMsg(s.Header)
	l.Subject, l.Data, l.reason = header.Get(subjectHeader), s.Data, header.Get(errorHeader)
	if err == nil {
		l.Sequence, err = strconv.ParseUint(header.Get(sequenceHeader), 10, 64)
	}
	if err == nil {
		l.Published, err = time.Parse(time.RFC3339Nano, header.Get(publishedHeader))
	}
	if err == nil {
		l.Delivery, err = strconv.Atoi(header.Get(deliveriesHeader))
	}
	if err != nil {
		return letter{}, fmt.Errorf("message %d among the dead letters lacks a dead letter's headers: %w", s.Sequence, err)
	}
	for name, values := range header {
		if name, isOriginal := strings.CutPrefix(name, originalPrefix); isOriginal || !isReserved(name) {
			if l.Header == nil {
				l.Header = make(nats.Header)
			}
			l.Header[name] = values
		}
	}
	return l, nil
}

// letterID is the same for each try at storing one message's letter, in any process, so that the
// broker keeps only one. A consumer that is made anew gets letters of its own.
func letterID(consumer *jetstream.ConsumerInfo, k key) string {
	return fmt.Sprintf("%s.%d.%d", consumer.Name, consumer.Created.UnixNano(), k.sequence)
}
