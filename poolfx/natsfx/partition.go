package natsfx

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
)

const (
	maxPartitions = 1024

	// partitionsKey is where a partition's consumer has the count, in its metadata. It is stored data.
	partitionsKey = "poolfx.partitions"
)

func (c Config) checkPartitions() error {
	switch s := c.Settings; {
	case c.Partitions < 0 || c.Partitions > maxPartitions:
		return fmt.Errorf("the number of Partitions is %d: it must be from 0 to %d", c.Partitions, maxPartitions)
	case c.Partitions == 0 && c.Subject != "":
		return errors.New("Subject is set without Partitions: to filter a feed that has none, use Settings.FilterSubject")
	case c.Partitions == 0:
		return nil
	case strings.Count(c.Subject, "%d") != 1:
		return fmt.Errorf(`Subject is %q: with Partitions it needs one %%d for the partition's number, as in "orders.%%d.>"`, c.Subject)
	case s != nil && (s.FilterSubject != "" || len(s.FilterSubjects) > 0):
		return errors.New("the Settings have a filter: with Partitions, Subject is the filter")
	case s != nil && s.MaxAckPending != 0 && s.MaxAckPending != 1:
		return fmt.Errorf("Settings.MaxAckPending is %d: with Partitions it is 1, which is what keeps the order", s.MaxAckPending)
	}
	return nil
}

// consumers returns how many the feed has. One without partitions has a single consumer, numbered 0.
func (c Config) consumers() int { return max(c.Partitions, 1) }

func (c Config) consumerName(n int) string {
	if c.Partitions == 0 {
		return c.Consumer
	}
	return c.Consumer + "-" + strconv.Itoa(n)
}

func (c Config) filter(n int) string { return strings.Replace(c.Subject, "%d", strconv.Itoa(n), 1) }

// settingsFor returns what the feed asks of consumer n.
func (c Config) settingsFor(n int) (s jetstream.ConsumerConfig) {
	if c.Settings != nil {
		s = *c.Settings
	}
	s.Durable = c.consumerName(n)
	if c.Partitions > 0 {
		metadata := make(map[string]string)
		maps.Copy(metadata, s.Metadata)
		metadata[partitionsKey] = strconv.Itoa(c.Partitions)
		s.FilterSubject, s.MaxAckPending, s.Metadata = c.filter(n), 1, metadata
	}
	return s
}

// fits returns why a consumer cannot serve as the feed's consumer n, if it cannot.
func (c Config) fits(n int, has jetstream.ConsumerConfig) error {
	const remedy = "let the consumers finish their messages, and delete them"
	switch count, name := has.Metadata[partitionsKey], c.consumerName(n); {
	case count != "" && count != strconv.Itoa(c.Partitions):
		return fmt.Errorf("the number of Partitions is %d, but the consumer %q is one of %s: to change the count, %s", c.Partitions, name, count, remedy)
	case c.Partitions > 0 && has.FilterSubject != c.filter(n):
		return fmt.Errorf("Subject gives the filter %q, but the consumer %q has %q: to change it, %s", c.filter(n), name, has.FilterSubject, remedy)
	case c.Partitions > 0 && has.MaxAckPending != 1:
		return fmt.Errorf("the consumer %q has a MaxAckPending of %d, which keeps no order: set it to 1", name, has.MaxAckPending)
	}
	return usable(has)
}

var partitionCall = regexp.MustCompile(`{{\s*[pP]artition\s*\(\s*(\d+)`)

// checkStreamForPartitions returns why the stream cannot have the feed's partitions, if it cannot.
func (f *feed) checkStreamForPartitions(ctx context.Context) error {
	stream, err := f.js.Stream(ctx, f.cfg.Stream)
	if err != nil {
		return fmt.Errorf("asking about the stream: %w", err)
	}
	info := stream.CachedInfo()
	if info.TimeStamp.IsZero() { // that came in the same release as consumers' metadata
		return fmt.Errorf("a feed with Partitions needs nats-server 2.10 or later, and the stream is on an older one: %w", errors.ErrUnsupported)
	}
	for _, transform := range transformsOf(info.Config) {
		if match := partitionCall.FindStringSubmatch(transform.Destination); match != nil && match[1] != strconv.Itoa(f.cfg.Partitions) {
			return fmt.Errorf("the number of Partitions is %d, but the stream's transform to %q makes %s", f.cfg.Partitions, transform.Destination, match[1])
		}
	}
	plain, err := f.lookUp(ctx, f.cfg.Consumer)
	if plain != nil {
		return fmt.Errorf("the consumer %q exists without partitions, and both would handle each message: let it finish and delete it, or choose another name", f.cfg.Consumer)
	}
	return err
}

// transformsOf returns the transforms that give a stream's messages their subjects.
func transformsOf(stream jetstream.StreamConfig) (all []jetstream.SubjectTransformConfig) {
	if stream.SubjectTransform != nil {
		return append(all, *stream.SubjectTransform)
	}
	for _, source := range append(stream.Sources, stream.Mirror) {
		if source != nil {
			all = append(all, source.SubjectTransforms...)
		}
	}
	return all
}

// checkForNoPartitions is called before a consumer without partitions is created, and fails if
// partitions have its name. A user who may not ask about them gets only a warning.
func (f *feed) checkForNoPartitions(ctx context.Context) error {
	name := f.cfg.Consumer + "-0"
	// The broker does not reply to a request that it refuses, so first wait only briefly.
	brief, cancel := context.WithTimeout(ctx, auditAfter)
	defer cancel()
	first, err := f.lookUp(brief, name)
	if refusal := lastRefusal(f.js.Conn()); err != nil && (refusal != nil || errors.Is(err, nats.ErrNoResponders)) {
		f.log.Warn("cannot check that no feed with partitions has this name", zap.Error(errors.Join(err, refusal)))
		return nil
	}
	if err != nil {
		first, err = f.lookUp(ctx, name)
	}
	if first != nil && first.Config.Metadata[partitionsKey] != "" {
		return fmt.Errorf("the consumer %q exists as %s partitions, and both would handle each message: set Partitions, or choose another name",
			f.cfg.Consumer, first.Config.Metadata[partitionsKey])
	}
	return err
}

// A blockage is a message that its partition waits for, because it has to be tried again.
type blockage struct {
	sequence uint64 // 0 if there is none
	since    time.Time
	reason   string // empty if it has failed only in other processes
}

// block notes that the partition waits for a message.
func (c *consumer) block(sequence uint64) {
	if c.blocked.sequence != sequence {
		c.blocked = blockage{sequence: sequence, since: time.Now()}
	}
}

// followBlockage learns from a check what has happened in other processes. A partition has
// one message in flight, which is the last that it has delivered.
func (c *consumer) followBlockage(before, now *jetstream.ConsumerInfo) {
	switch last := now.Delivered.Stream; {
	case now.NumAckPending > 0 && last == before.Delivered.Stream && now.Delivered.Consumer > before.Delivered.Consumer:
		c.block(last)
	case last > c.blocked.sequence, last == c.blocked.sequence && now.NumAckPending == 0:
		c.blocked = blockage{}
	}
}
