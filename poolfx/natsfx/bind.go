package natsfx

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
)

const (
	// Messages that wait for a retry count as pending. Under the broker's default
	// limit, a thousand of them would stop the whole fleet.
	brokersMaxAckPending = 1000
	roomyMaxAckPending   = 100_000

	errCodeMaxAckPendingExcess jetstream.ErrorCode = 10121 // it is above an operator's limit
)

// bind finds, creates or updates the feed's consumers, and returns them by partition.
func (f *feed) bind(ctx context.Context) ([]*jetstream.ConsumerInfo, error) {
	if err := f.checkVersion(); err != nil {
		return nil, err
	}
	timeout := requestTimeout + time.Duration(f.cfg.Partitions)*100*time.Millisecond
	if deadline, ok := ctx.Deadline(); ok {
		// Once its own timeout ends, fx reports that instead of our error.
		timeout = min(timeout, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	infos, err := f.bindAll(ctx)
	switch conn := f.js.Conn(); {
	case err == nil:
		return infos, nil
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return nil, fmt.Errorf("there is no stream %q: create it before the feed starts: %w", f.cfg.Stream, err)
	case !conn.IsConnected():
		return nil, fmt.Errorf("%w: %w", disconnected(conn), err)
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, context.DeadlineExceeded):
		if refusal := lastRefusal(conn); refusal != nil {
			err = fmt.Errorf("%w, after %w", err, refusal)
		}
		return nil, fmt.Errorf("JetStream does not answer at %v: check that it is enabled, and that this user may use it: %w", conn.Servers(), err)
	}
	return nil, err
}

// checkVersion refuses a server that is known to be too old.
func (f *feed) checkVersion() error {
	version, has := f.js.Conn().ConnectedServerVersion(), make([]int, 3)
	_, err := fmt.Sscanf(version, "%d.%d.%d", &has[0], &has[1], &has[2])
	switch {
	case err != nil: // it is not connected
	case slices.Compare(has, []int{2, 9, 0}) < 0: // it lacks the subject on which the client creates consumers
		return fmt.Errorf("feeds need nats-server 2.9 or later, and this is %s: %w", version, errors.ErrUnsupported)
	case slices.Compare(has, []int{2, 9, 7}) < 0 && !f.cfg.NoDeadLetters: // it obeys a Nats- header even under a prefix
		return fmt.Errorf("dead letters need nats-server 2.9.7 or later, and this is %s; upgrade it, or set NoDeadLetters: %w", version, errors.ErrUnsupported)
	}
	return nil
}

// bindAll changes nothing until it has found nothing wrong with what exists.
func (f *feed) bindAll(ctx context.Context) ([]*jetstream.ConsumerInfo, error) {
	infos := make([]*jetstream.ConsumerInfo, f.cfg.consumers())
	err := inParallel(0, len(infos), func(n int) (err error) {
		infos[n], err = f.find(ctx, n)
		return err
	})
	if err != nil {
		return nil, err
	}
	if f.cfg.Partitions > 0 {
		err = f.checkStreamForPartitions(ctx)
	} else if infos[0] == nil {
		err = f.checkForNoPartitions(ctx)
	}
	if err != nil {
		return nil, err
	}

	provide := func(n int) (err error) {
		if infos[n], err = f.provide(ctx, n, infos[n]); err == nil && infos[n].Config.InactiveThreshold > 0 {
			f.log.Warn("the broker deletes the consumer if no process pulls for its InactiveThreshold, and a new one starts over: "+
				"remove that from the consumer and from the stream's ConsumerLimits, or make it longer than any outage",
				zap.String("consumer", infos[n].Name), zap.Duration("threshold", infos[n].Config.InactiveThreshold))
		}
		return err
	}
	// The first goes alone: of two processes that disagree on the partitions, only one gets past it.
	if err := provide(0); err != nil {
		return nil, err
	}
	return infos, inParallel(1, len(infos), provide)
}

// lookUp returns nil if there is no such consumer.
func (f *feed) lookUp(ctx context.Context, name string) (*jetstream.ConsumerInfo, error) {
	found, err := f.js.Consumer(ctx, f.cfg.Stream, name)
	switch {
	case errors.Is(err, jetstream.ErrConsumerNotFound):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("looking for the consumer %q: %w", name, err)
	}
	return found.CachedInfo(), nil
}

// find returns the consumer of partition n, or nil, and fails if the feed cannot use it.
func (f *feed) find(ctx context.Context, n int) (*jetstream.ConsumerInfo, error) {
	info, err := f.lookUp(ctx, f.cfg.consumerName(n))
	if info == nil {
		return nil, err
	}
	return info, f.cfg.fits(n, info.Config)
}

// provide creates the consumer of partition n if existing is nil, and otherwise applies the settings to it.
func (f *feed) provide(ctx context.Context, n int, existing *jetstream.ConsumerInfo) (*jetstream.ConsumerInfo, error) {
	settings := f.cfg.settingsFor(n)
	if existing == nil {
		created, createErr := f.put(ctx, f.js.CreateConsumer, settings, settings.MaxAckPending == 0)
		if createErr == nil {
			if created.NumPending > 0 {
				f.log.Warn("created the consumer on a stream that has messages for it: if it existed before, those that were acked are handled again",
					zap.String("consumer", created.Name), zap.Uint64("backlog", created.NumPending))
			}
			return created, nil
		}
		// Another process may have got there first, with another start time for example.
		var err error
		if existing, err = f.find(ctx, n); existing == nil {
			return nil, createErr
		} else if err != nil {
			return nil, err
		}
	}
	if f.cfg.Settings == nil && f.cfg.Partitions == 0 {
		return existing, nil
	}
	merged, err := overlay(existing.Config, settings)
	if err != nil {
		return nil, err
	}
	roomy := settings.MaxAckPending == 0 && merged.MaxAckPending == brokersMaxAckPending
	if !roomy && reflect.DeepEqual(merged, existing.Config) {
		return existing, nil
	}
	return f.put(ctx, f.js.UpdateConsumer, merged, roomy)
}

// put creates or updates a consumer. If roomy is set, it first tries with a high MaxAckPending.
func (f *feed) put(
	ctx context.Context, do func(context.Context, string, jetstream.ConsumerConfig) (jetstream.Consumer, error), cfg jetstream.ConsumerConfig, roomy bool,
) (*jetstream.ConsumerInfo, error) {
	asked := cfg
	if roomy {
		asked.MaxAckPending = roomyMaxAckPending
	}
	made, err := do(ctx, f.cfg.Stream, asked)
	if roomy && errors.Is(err, &jetstream.APIError{ErrorCode: errCodeMaxAckPendingExcess}) {
		made, err = do(ctx, f.cfg.Stream, cfg)
	}
	if err != nil {
		return nil, fmt.Errorf("setting up the consumer %q: %w", cfg.Durable, err)
	}
	return made.CachedInfo(), nil
}

// overlay returns base with the fields that are set in settings, but for those that apply only at creation.
func overlay(base, settings jetstream.ConsumerConfig) (jetstream.ConsumerConfig, error) {
	settings.DeliverPolicy, settings.OptStartSeq, settings.OptStartTime, settings.PauseUntil = base.DeliverPolicy, 0, nil, nil
	if settings.Replicas == 0 {
		settings.Replicas = base.Replicas
	}
	if settings.FilterSubject != "" || len(settings.FilterSubjects) > 0 { // a consumer has one or the other
		base.FilterSubject, base.FilterSubjects = "", nil
	}
	// JSON leaves out the other fields that are not set, and decoding keeps what it is not given.
	base.Metadata, base.BackOff = maps.Clone(base.Metadata), slices.Clone(base.BackOff)
	text, err := json.Marshal(settings)
	if err == nil {
		err = json.Unmarshal(text, &base)
	}
	return base, err
}
