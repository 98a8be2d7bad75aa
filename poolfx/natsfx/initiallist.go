package natsfx

import (
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// An initialList follows a DeliverLastPerSubject consumer through the list with
// which it begins: the last message of each subject. nats-server 2.15 skips a
// message of that list for good if it exceeds what is left of a pull's limit in
// bytes. So until the list is over, a feed pulls one message at a time, with no
// such limit.
type initialList struct {
	madeBy time.Time // by the broker's clock; zero until the consumer has delivered something
	over   bool
}

func (l *initialList) underWay(info *jetstream.ConsumerInfo) bool {
	return info.Config.DeliverPolicy == jetstream.DeliverLastPerSubjectPolicy && !l.over
}

// received notes a message. One that is newer than the list comes after it.
func (l *initialList) received(published time.Time, info *jetstream.ConsumerInfo) {
	if l.madeBy.IsZero() && info.Delivered.Last != nil {
		l.madeBy = *info.Delivered.Last
	}
	l.over = l.over || !l.madeBy.IsZero() && published.After(l.madeBy)
}
