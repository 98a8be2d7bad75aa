package fleet_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/internal/testproc"
)

// bucket returns what the cluster says of the schedule lock's bucket, once all its copies are up to date.
func (c *cluster) bucket() (info *jetstream.StreamInfo) {
	until(c.t, "the bucket's copies are up to date", func() bool {
		ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
		defer cancel()
		stream, err := c.js.Stream(ctx, "KV_schedules")
		if err != nil {
			return false
		}
		info = stream.CachedInfo()
		return info.Cluster.Leader != "" && len(info.Cluster.Replicas) == info.Config.Replicas-1 &&
			!slices.ContainsFunc(info.Cluster.Replicas, func(peer *jetstream.PeerInfo) bool { return !peer.Current })
	})
	return info
}

func TestTheLocksBucketHasThreeReplicasOnACluster(t *testing.T) {
	testproc.NotQuick(t)
	t.Parallel()
	c := newCluster(t)
	subjects := c.overhear()
	startWith := func(existing *jetstream.KeyValueConfig) (replicas int, log string) {
		if existing != nil {
			// Each of these may meet an election, or a new replica that has yet to catch up.
			until(t, "the bucket is deleted", func() bool {
				err := c.js.DeleteKeyValue(t.Context(), "schedules")
				return err == nil || errors.Is(err, jetstream.ErrBucketNotFound)
			})
			var kv jetstream.KeyValue
			until(t, "the bucket is made", func() bool {
				var err error
				if kv, err = c.js.CreateKeyValue(t.Context(), *existing); err == nil {
					_, err = kv.PutString(t.Context(), "kept", "{}")
				}
				return err == nil
			})
			defer until(t, "the bucket still has its value", func() bool {
				_, err := kv.Get(t.Context(), "kept")
				return err == nil
			})
		}
		together := []*process{spawn(t, "scheduler", c.url), spawn(t, "scheduler", c.url), spawn(t, "scheduler", c.url)}
		for _, p := range together {
			p.await("RUNNING")
		}
		until(t, "times have run", func() bool { return len(dueTimes(together...)) >= 3 })
		for _, p := range together {
			p.terminate()
		}
		return c.bucket().Config.Replicas, together[0].output()
	}

	replicas, _ := startWith(nil)
	assert.Equal(t, 3, replicas)

	replicas, _ = startWith(&jetstream.KeyValueConfig{Bucket: "schedules", Description: "The latest due times of poolfx's fleet-wide jobs"})
	assert.Equal(t, 3, replicas, "one that the lock made with a single replica grows")

	replicas, log := startWith(&jetstream.KeyValueConfig{Bucket: "schedules"})
	assert.Equal(t, 1, replicas, "an operator's own is left as it is")
	assert.Contains(t, log, "fewer than three replicas")

	assert.ElementsMatch(t, []string{
		"$JS.API.INFO", "$JS.API.STREAM.CREATE.KV_schedules", "$JS.API.STREAM.UPDATE.KV_schedules", "$JS.API.STREAM.INFO.KV_schedules",
		"$JS.API.DIRECT.GET.KV_schedules.$KV.schedules.tick", "$KV.schedules.tick",
	}, subjects(), "the lock uses each of the permissions that docs/fleet.md lists, and no other")
}

// overhear returns a function that lists the subjects of the requests that other clients have made since.
func (c *cluster) overhear() (subjects func() []string) {
	conn := c.js.Conn()
	sub, err := conn.SubscribeSync(">")
	require.NoError(c.t, err)
	require.NoError(c.t, conn.Flush())
	own := conn.NewRespInbox()
	own = own[:strings.LastIndex(own, ".")]
	return func() (subjects []string) {
		for msg, err := sub.NextMsg(0); err == nil; msg, err = sub.NextMsg(0) {
			if msg.Reply != "" && !strings.HasPrefix(msg.Reply, own) && !slices.Contains(subjects, msg.Subject) {
				subjects = append(subjects, msg.Subject)
			}
		}
		return subjects
	}
}
