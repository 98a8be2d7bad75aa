package broker_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

// Some of the permissions that docs/fleet.md lists.
const (
	mayCreate = "$JS.API.CONSUMER.CREATE.S.c"
	mayInfo   = "$JS.API.CONSUMER.INFO.S.c"
	mayPull   = "$JS.API.CONSUMER.MSG.NEXT.S.c"
	mayAck    = "$JS.ACK.S.c.>"
	mayKeep   = "poolfx.dead.S.c"
	mayHear   = "_INBOX.>" // to subscribe
)

// documented returns the subjects that docs/fleet.md lets a feed publish to: its first list, or for
// partitions its second.
func documented(list int) (subjects []string) {
	page, err := os.ReadFile("../../docs/fleet.md")
	if err != nil {
		panic(err)
	}
	_, section, _ := strings.Cut(string(page), "\n### Permissions\n")
	text := regexp.MustCompile(`(?s)publish: \[(.*?)\]`).FindAllStringSubmatch(section, 2)[list][1]
	for _, quoted := range regexp.MustCompile(`"(.*?)"`).FindAllStringSubmatch(text, -1) {
		subjects = append(subjects, strings.NewReplacer("ORDERS", "S", "billing", "c").Replace(quoted[1]))
	}
	return subjects
}

// users has the test connect as a user who may do anything, and apps as one who
// has the documented permissions, except for some.
func users(except ...string) func(*server.Options) { return usersWith(documented(0), except...) }

func usersWith(publish []string, except ...string) func(*server.Options) {
	allow := func(subjects ...string) *server.SubjectPermission {
		subjects = slices.DeleteFunc(slices.Clone(subjects), func(s string) bool { return slices.Contains(except, s) })
		return &server.SubjectPermission{Allow: append(subjects, "unused")} // an empty list allows all
	}
	return func(o *server.Options) {
		o.NoAuthUser = "test"
		o.Users = []*server.User{{Username: "test", Password: "test"}, {Username: "app", Password: "app", Permissions: &server.Permissions{
			Publish: allow(publish...), Subscribe: allow(mayHear),
		}}}
	}
}

func (r *rig) connectAppsAs(user string) {
	r.appURL = strings.Replace(r.url, "//", "//"+user+":"+user+"@", 1)
}

func newRigWithout(t *testing.T, permissions ...string) *rig {
	r := newRig(t, users(permissions...))
	r.connectAppsAs("app")
	return r
}

// allowAllBut changes the permissions of the apps that are connected.
func (r *rig) allowAllBut(permissions ...string) {
	r.configure = []func(*server.Options){users(permissions...)}
	r.reload()
}

// Each feature is used, and the test sees all that the app publishes.
func TestTheDocumentedPermissionsAreEnoughAndAllUsed(t *testing.T) {
	t.Parallel()
	for list, cfg := range []natsfx.Config{config(), partitioned(2)} {
		t.Run(fmt.Sprint(cfg.Partitions, " partitions"), func(t *testing.T) {
			r := newRig(t, usersWith(documented(list))).needs(11)
			r.connectAppsAs("app")
			r.publishTo("s.0.x", "s.1.x")
			used := make(map[string]*nats.Subscription)
			for _, subject := range documented(list) {
				used[subject] = r.subscribe(subject)
			}
			var conn *nats.Conn
			a := r.start(executor.Single(), cfg, poisonFirstDeliveries, fx.Populate(&conn))
			r.until(func() bool { return a.outcomes("poisoned") == 2 })
			require.NoError(t, a.feed().Pause(bg, true))
			require.NoError(t, a.feed().Pause(bg, false))
			assert.Equal(t, seam.FeedReplay{Succeeded: 2}, r.replay(a))

			assert.True(t, a.isUp())
			assert.NoError(t, conn.LastError())
			for subject, sub := range used {
				_, err := sub.NextMsg(aWhile)
				assert.NoError(t, err, "%s is not needed", subject)
			}
		})
	}
}

func TestAFeedThatNeedsNoDeadLetterRunsOnFourPermissions(t *testing.T) {
	r := newRig(t, usersWith([]string{mayCreate, mayInfo, mayPull, mayAck}))
	r.connectAppsAs("app")
	r.publish(3)
	a := r.start(executor.Single(), config(), succeed)
	r.until(func() bool { return a.outcomes("acked") == 3 && a.logged("may not count the feed's dead letters") })
	assert.True(t, a.isUp())
	assert.ErrorIs(t, a.stats().CountError, nats.ErrPermissionViolation)
	assert.ErrorContains(t, a.feed().Replay(bg), `Permissions Violation for Publish to "$JS.API.STREAM.INFO.S_DEAD"`)
	if !r.isBefore(11) {
		assert.ErrorContains(t, a.feed().Pause(bg, true), `Permissions Violation for Publish to "$JS.API.CONSUMER.PAUSE.S.c"`)
	}
}

func TestRefusedAnswersAreNotCountedAndPauseTheFeed(t *testing.T) {
	t.Parallel()
	for name, result := range map[string]error{"ack": nil, "nak": assert.AnError, "term": natsfx.ErrPoison} {
		t.Run(name, func(t *testing.T) {
			r := newRigWithout(t, mayAck)
			r.publish(3)
			cfg := config()
			cfg.Settings.AckWait = time.Second
			a := r.start(executor.Fixed(4), cfg, func(context.Context, natsfx.Message) error { return result })

			r.until(func() bool { return a.isDown() && a.metric("natsfx_ack_errors_total") >= 3 })
			assert.True(t, a.logged(`Permissions Violation for Publish to "$JS.ACK.S.c.`))
			delivered := r.deliveries()
			time.Sleep(2 * cfg.Settings.AckWait)
			assert.Equal(t, delivered, r.deliveries(), "the messages are not run over and over")
			assert.Zero(t, a.metric("natsfx_messages_total"))
			assert.True(t, a.isDown())

			r.allowAllBut()
			r.until(func() bool { return a.isUp() && a.metric("natsfx_messages_total") >= 3 })
		})
	}
}

func TestRefusedProgressIsDownBeforeTheHandlerEnds(t *testing.T) {
	r := newRigWithout(t, mayAck)
	r.publish(1)
	g, cfg := newGate(), config()
	cfg.Settings.AckWait = time.Second
	a := r.start(executor.Config{CorePoolSize: 1}, cfg, g.Handle)
	r.until(func() bool { return a.isDown() && a.logged("Permissions Violation") })
	g.open()
	assert.ErrorContains(t, a.stop(), "the broker did not confirm the last 1 acks")
}

func TestAPermissionThatIsTakenAwayIsDownUntilItIsBack(t *testing.T) {
	t.Parallel()
	for permission, cause := range map[string]string{
		mayPull: `Permissions Violation for Publish to "` + mayPull,
		mayInfo: `Permissions Violation for Publish to "` + mayInfo,
		mayHear: `Permissions Violation for Subscription to "_INBOX.`,
	} {
		t.Run(permission, func(t *testing.T) {
			r := newRigWithout(t)
			a := r.start(executor.Single(), config(), succeed)
			r.allowAllBut(permission)
			r.until(func() bool { return a.isDown() && a.logged(cause) })

			r.allowAllBut()
			r.until(a.isUp)
			r.publish(3)
			r.until(func() bool { return a.outcomes("acked") == 3 })
		})
	}
}

func TestAMissingPermissionThatFailsStartIsNamed(t *testing.T) {
	t.Parallel()
	for permission, cause := range map[string]string{
		mayCreate: `Publish to "` + mayCreate, mayInfo: `Publish to "` + mayInfo, mayHear: `Subscription to "_INBOX.`,
	} {
		t.Run(permission, func(t *testing.T) {
			r := newRigWithout(t, permission)
			assert.ErrorContains(t, r.build(executor.Single(), config(), succeed).Start(bg), "Permissions Violation for "+cause)
		})
	}
}

func TestTheDocumentedPermissionForTheNewerAckSubjects(t *testing.T) {
	r := newRig(t, users(mayAck), func(o *server.Options) {
		o.FeatureFlags = map[string]bool{server.FeatureFlagJsAckFormatV2: true}
		publish := o.Users[1].Permissions.Publish
		publish.Allow = append(publish.Allow, "$JS.ACK.*.*.S.c.>")
	})
	r.connectAppsAs("app")
	r.publish(3)
	a := r.start(executor.Single(), config(), succeed)
	r.until(func() bool { return a.outcomes("acked") == 3 })
}

func TestAFeedWorksInADomain(t *testing.T) {
	r := newRig(t, func(o *server.Options) { o.JetStreamDomain = "hub" })
	r.publish(3)
	a := r.start(executor.Single(), config(), poisonFirstDeliveries, fx.Provide(func(conn *nats.Conn) (jetstream.JetStream, error) {
		return jetstream.NewWithDomain(conn, "hub")
	}))
	r.until(func() bool { return a.outcomes("poisoned") == 3 && a.isUp() })
	assert.Equal(t, seam.FeedReplay{Succeeded: 3}, r.replay(a))
}

func TestAFeedOfAnotherAccountsStream(t *testing.T) {
	t.Parallel()
	for name, importsAcks := range map[string]bool{"works": true, "is down unless acks are imported": false} {
		t.Run(name, func(t *testing.T) {
			imports := `{service: {account: OWNER, subject: "$JS.API.>"}, to: "owner.>"}`
			if importsAcks {
				imports += `, {service: {account: OWNER, subject: "$JS.ACK.>"}}, {service: {account: OWNER, subject: "poolfx.dead.>"}}`
			}
			r := newRig(t, func(o *server.Options) {
				require.NoError(t, o.ProcessConfigString(`
					no_auth_user: test
					accounts: {
						OWNER: {
							jetstream: enabled, users: [{user: test, password: test}]
							exports: [{service: "$JS.API.>", response_type: stream}, {service: "$JS.ACK.>"}, {service: "poolfx.dead.>"}]
						}
						APP: {users: [{user: app, password: app}], imports: [`+imports+`]}
					}`))
			})
			r.connectAppsAs("app")
			r.publishSizes([]int{10, 100 * kiB, 10})
			a := r.start(executor.Fixed(4), config(), poisonSequence(3), fx.Provide(func(conn *nats.Conn) (jetstream.JetStream, error) {
				return jetstream.NewWithAPIPrefix(conn, "owner")
			}))
			if importsAcks {
				r.until(func() bool { return a.outcomes("acked") == 2 && a.outcomes("poisoned") == 1 && a.isUp() })
				r.awaitSettled()
				return
			}
			r.until(a.isDown)
			assert.Zero(t, a.outcomes("acked"))
			assert.ErrorContains(t, a.stop(), "the broker did not confirm")
		})
	}
}
