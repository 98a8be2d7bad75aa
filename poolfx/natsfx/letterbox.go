package natsfx

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
)

// A letterBox is a feed's dead letters on the broker: one subject, in a stream that all the feeds of
// its own stream share. Its methods wait for the broker, so the pump must not call them.
type letterBox struct {
	feed            *feed
	stream, subject string
	changed         chan struct{} // the count is out of date

	creating sync.Mutex
	exists   atomic.Bool // the stream, when last seen

	mu       sync.Mutex
	count    uint64
	countErr error
	askedAt  time.Time // for that count
}

func (b *letterBox) init(f *feed) {
	b.feed, b.stream, b.subject, b.changed = f, f.cfg.Stream+"_DEAD", "poolfx.dead."+f.Name(), make(chan struct{}, 1)
}

// store returns nil once the broker has the letter.
func (b *letterBox) store(ctx context.Context, l letter, id string) error {
	defer signal(b.changed)
	msg := nats.Msg{Subject: b.subject, Header: l.header(), Data: l.Data}
	msg.Header.Set(jetstream.MsgIDHeader, id)
	msg.Header.Set(jetstream.ExpectedStreamHeader, b.stream) // or a stream with wide subjects could take it

	// A cluster takes a moment to learn of a new stream, and an old one may have been deleted.
	for tries := 1; ; tries++ {
		createErr := b.create(ctx) // a user who may not do that can still publish
		var stored jetstream.PubAck
		err := b.feed.request(ctx, msg, &stored)
		switch {
		case err == nil && stored.Sequence == 0: // a cluster says this of a duplicate that it has yet to store
			return errors.New("the broker has not stored it yet")
		case err == nil:
			b.exists.Store(true)
			return nil
		case errors.Is(err, nats.ErrMaxPayload):
			return fmt.Errorf("with its headers it is larger than the server's max_payload: %w", err)
		case !errors.Is(err, nats.ErrNoResponders) && !errors.Is(err, errNoReply):
			return errors.Join(createErr, err)
		}
		b.exists.Store(false)
		if createErr != nil || tries == 3 || !sleep(ctx, 100*time.Millisecond) {
			return errors.Join(createErr, err)
		}
	}
}

// create makes the stream if there is none, as durable as the feed's own.
func (b *letterBox) create(ctx context.Context) error {
	b.creating.Lock()
	defer b.creating.Unlock()
	if b.exists.Load() {
		return nil
	}
	if _, _, err := b.look(ctx); err != nil || b.exists.Load() {
		return err
	}
	f := b.feed
	var source jetstream.StreamInfo
	if err := f.request(ctx, nats.Msg{Subject: f.apiSubject("STREAM.INFO", f.cfg.Stream)}, &source); err != nil {
		return err
	}
	// Only these fields: an old server and a new one differ in the others that they accept.
	err := f.api(ctx, f.apiSubject("STREAM.CREATE", b.stream), map[string]any{
		"name": b.stream, "description": "The dead letters of poolfx's feeds", "subjects": []string{"poolfx.dead." + f.cfg.Stream + ".*"},
		"storage": source.Config.Storage, "num_replicas": source.Config.Replicas, "placement": source.Config.Placement,
	}, nil)
	if err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return err
	}
	b.exists.Store(true)
	return nil
}

// look counts the letters, and also returns the stream's last sequence.
func (b *letterBox) look(ctx context.Context) (count, last uint64, err error) {
	askedAt := time.Now()
	var info jetstream.StreamInfo
	err = b.feed.api(ctx, b.feed.apiSubject("STREAM.INFO", b.stream), map[string]string{"subjects_filter": b.subject}, &info)
	if missing := errors.Is(err, jetstream.ErrStreamNotFound); missing || err == nil {
		b.exists.Store(!missing)
		count, last, err = info.State.Subjects[b.subject], info.State.LastSeq, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if ctx.Err() == nil && !errors.Is(err, errNotRunning) && askedAt.After(b.askedAt) {
		if b.askedAt, b.countErr = askedAt, err; err == nil {
			b.count = count
		}
	}
	return count, last, err
}

// counted returns the latest count, and why there is no later one.
func (b *letterBox) counted() (uint64, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.count, b.countErr
}

// watch keeps the count up to date while the feed runs.
func (b *letterBox) watch() {
	f := b.feed
	for warned := false; ; {
		interval := checkInterval
		if _, _, err := b.look(f.exiting); errors.Is(err, nats.ErrPermissionViolation) {
			interval = time.Minute // the server and the client both log each refusal
			if !warned {
				f.log.Warn("this user may not count the feed's dead letters: see that it has the permissions to store them", zap.Error(err))
			}
			warned = true
		}
		if !sleep(f.exiting, checkValidity) {
			return
		}
		select {
		case <-time.After(interval - checkValidity):
		case <-b.changed:
		case <-f.exiting.Done():
			return
		}
	}
}

// next returns the first letter whose sequence is at least from, or nil.
func (b *letterBox) next(ctx context.Context, from uint64) (*storedLetter, error) {
	var reply struct {
		Message *storedLetter `json:"message"`
	}
	err := b.feed.api(ctx, b.feed.apiSubject("STREAM.MSG.GET", b.stream), map[string]any{"seq": from, "next_by_subj": b.subject}, &reply)
	if errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	}
	return reply.Message, err
}

// remove deletes a letter, unless another process has.
func (b *letterBox) remove(ctx context.Context, sequence uint64) error {
	defer signal(b.changed)
	err := b.feed.api(ctx, b.feed.apiSubject("STREAM.MSG.DELETE", b.stream), map[string]any{"seq": sequence, "no_erase": true}, nil)
	if err != nil { // servers differ in how they say that it was gone already
		if left, nextErr := b.next(ctx, sequence); nextErr == nil && (left == nil || left.Sequence != sequence) {
			return nil
		}
	}
	return err
}
