package broker_test

import (
	"context"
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
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

// These are the permissions that docs/fleet.md lists.
const (
	mayCreate = "$JS.API.CONSUMER.CREATE.S.c"
	mayInfo   = "$JS.API.CONSUMER.INFO.S.c"
	mayPull   = "$JS.API.CONSUMER.MSG.NEXT.S.c"
	mayAck    = "$JS.ACK.S.c.>"
	mayHear   = "_INBOX.>" // to subscribe
)

// users has the test connect as a user who may do anything, and apps as one who
// has the documented permissions, except for some.
func users(except ...string) func(*server.Options) {
	allow := func(subjects ...string) *server.SubjectPermission {
		subjects = slices.DeleteFunc(subjects, func(s string) bool { return slices.Contains(except, s) })
		return &server.SubjectPermission{Allow: append(subjects, "unused")} // an empty list allows all
	}
	return func(o *server.Options) {
		o.NoAuthUser = "test"
		o.Users = []*server.User{{Username: "test"}, {Username: "app", Password: "app", Permissions: &server.Permissions{
			Publish: allow(mayCreate, mayInfo, mayPull, mayAck), Subscribe: allow(mayHear),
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
	require.NoError(r.t, r.server.ReloadOptions(r.options()))
}

func TestTheDocumentedPermissionsAreEnough(t *testing.T) {
	r := newRigWithout(t)
	r.publish(3)
	var conn *nats.Conn
	a := r.start(executor.Single(), config(), succeed, fx.Populate(&conn))
	r.until(func() bool { return a.outcomes("acked") == 3 })
	assert.True(t, a.isUp())
	assert.NoError(t, conn.LastError())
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

func TestWithoutConsumerInfoAFeedIsDownButWorks(t *testing.T) {
	r := newRigWithout(t, mayInfo)
	r.publish(20)
	a := r.start(executor.Single(), config(), succeed)
	r.until(func() bool { return a.outcomes("acked") == 20 && a.isDown() })
	assert.True(t, a.logged(mayInfo))
}

func TestAMissingPermissionThatFailsStartIsNamed(t *testing.T) {
	t.Parallel()
	for permission, cause := range map[string]string{mayCreate: `Publish to "` + mayCreate, mayHear: `Subscription to "_INBOX.`} {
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
	a := r.start(executor.Single(), config(), succeed, fx.Provide(func(conn *nats.Conn) (jetstream.JetStream, error) {
		return jetstream.NewWithDomain(conn, "hub")
	}))
	r.until(func() bool { return a.outcomes("acked") == 3 && a.isUp() })
}

func TestAFeedOfAnotherAccountsStream(t *testing.T) {
	t.Parallel()
	for name, importsAcks := range map[string]bool{"works": true, "is down unless acks are imported": false} {
		t.Run(name, func(t *testing.T) {
			imports := `{service: {account: OWNER, subject: "$JS.API.>"}, to: "owner.>"}`
			if importsAcks {
				imports += `, {service: {account: OWNER, subject: "$JS.ACK.>"}}`
			}
			r := newRig(t, func(o *server.Options) {
				require.NoError(t, o.ProcessConfigString(`
					no_auth_user: test
					accounts: {
						OWNER: {
							jetstream: enabled, users: [{user: test, password: test}]
							exports: [{service: "$JS.API.>", response_type: stream}, {service: "$JS.ACK.>"}]
						}
						APP: {users: [{user: app, password: app}], imports: [`+imports+`]}
					}`))
			})
			r.connectAppsAs("app")
			r.publishSizes([]int{10, 100 * kiB, 10})
			a := r.start(executor.Fixed(4), config(), succeed, fx.Provide(func(conn *nats.Conn) (jetstream.JetStream, error) {
				return jetstream.NewWithAPIPrefix(conn, "owner")
			}))
			if importsAcks {
				r.until(func() bool { return a.outcomes("acked") == 3 && a.isUp() })
				r.awaitSettled()
				return
			}
			r.until(a.isDown)
			assert.Zero(t, a.outcomes("acked"))
			assert.ErrorContains(t, a.stop(), "the broker did not confirm")
		})
	}
}
