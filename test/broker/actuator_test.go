package broker_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

// An operator uses the actuator of an app that has the feed S.c.
type operator struct {
	*rig
	app     *app
	handler *actuator.Handler
}

func (r *rig) operate(cfg natsfx.Config, h handler) *operator {
	o := &operator{rig: r}
	o.app = r.start(executor.Fixed(2), cfg, h, poolfx.Actuator(actuator.Config{Token: "token", Expose: []string{"*"}}), fx.Populate(&o.handler))
	return o
}

func (o *operator) ask(method, body, token string) *httptest.ResponseRecorder {
	request, w := httptest.NewRequest(method, "/actuator/feeds/S.c", strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+token)
	o.handler.ServeHTTP(w, request)
	return w
}

func (o *operator) post(body string) int { return o.ask(http.MethodPost, body, "token").Code }

type shownFeed struct {
	Backlog, Pending, DeadLetters int
	Paused                        bool
	Diagnosis                     []struct{ Kind, Message string }
	RecentErrors                  []struct{ Message, Key string }
	OldestDeadLetters             []struct{ Subject, Error string }
}

func (o *operator) look() (f shownFeed) {
	require.NoError(o.t, json.Unmarshal(o.ask(http.MethodGet, "", "token").Body.Bytes(), &f))
	return f
}

// awaitFinding returns its message, once it is in the JSON and the log.
func (o *operator) awaitFinding(kind, headline string) (message string) {
	o.t.Helper()
	o.until(func() bool {
		for _, f := range o.look().Diagnosis {
			if f.Kind == kind {
				message = f.Message
			}
		}
		return message != "" && o.app.logs.FilterMessage(headline).Len() > 0
	})
	assert.NotContains(o.t, o.ask(http.MethodGet, "", "").Body.String(), "hunter2")
	return message
}

func leak(context.Context, natsfx.Message) error { return errors.New("hunter2 refused") }

func TestTheActuatorShowsAndReplaysDeadLetters(t *testing.T) {
	var mended atomic.Bool
	o := newRig(t).operate(config(), func(context.Context, natsfx.Message) error {
		if mended.Load() {
			return nil
		}
		return fmt.Errorf("hunter2: %w", natsfx.ErrPoison)
	})
	o.publish(7)
	o.awaitSettled()
	assert.Equal(t, "The fleet has given up on 7 messages.", o.awaitFinding("dead-letters", "feed has dead letters"))
	shown := o.look()
	require.Len(t, shown.OldestDeadLetters, 5)
	assert.Equal(t, "s.x", shown.OldestDeadLetters[0].Subject)
	assert.Contains(t, shown.OldestDeadLetters[0].Error, "hunter2")
	assert.Contains(t, shown.RecentErrors[0].Message, "hunter2")

	families, err := o.app.metrics.Gather()
	require.NoError(t, err)
	rules, err := os.ReadFile("../../docs/alerts.yml")
	require.NoError(t, err)
	var names []string
	for _, family := range families {
		names = append(names, family.GetName())
	}
	assert.Subset(t, names, regexp.MustCompile(`natsfx_\w+`).FindAllString(string(rules), -1), "the alert rules use metrics that exist")

	mended.Store(true)
	for _, body := range []string{``, `{}`, `{"replay":false}`, `{"paused":"yes"}`, `{"replay":true,"paused":true}`} {
		assert.Equal(t, http.StatusBadRequest, o.post(body), body)
	}
	assert.Equal(t, http.StatusUnauthorized, o.ask(http.MethodPost, `{"replay":true}`, "").Code)
	assert.Equal(t, 7, o.look().DeadLetters)
	require.Equal(t, http.StatusOK, o.post(`{"replay":true}`))
	o.until(func() bool { f := o.look(); return f.DeadLetters == 0 && len(f.Diagnosis) == 0 })
}

func TestTheActuatorPausesAFeed(t *testing.T) {
	o := newRig(t).operate(config(), succeed)
	if o.isBefore(11) {
		assert.Equal(t, http.StatusConflict, o.post(`{"paused":true}`))
		return
	}
	require.Equal(t, http.StatusOK, o.post(`{"paused":true}`))
	o.publish(3)
	o.awaitFinding("paused", "feed is paused")
	assert.Equal(t, []any{true, 3}, []any{o.look().Paused, o.look().Backlog})
	require.Equal(t, http.StatusOK, o.post(`{"paused":false}`))
	o.awaitSettled()
	assert.Empty(t, o.look().Diagnosis)
}

func TestTheActuatorFindsAFeedThatFailsAndStalls(t *testing.T) {
	cfg := config()
	cfg.Settings.MaxAckPending = 4
	o := newRig(t).operate(cfg, leak)
	o.publish(10)
	assert.Contains(t, o.awaitFinding("failing", "feed's messages are failing"), "hunter2 refused")
	assert.Regexp(t, "backlog of 6, since 4 messages.*hunter2 refused", o.awaitFinding("stalled", "feed is stalled"))
	assert.Equal(t, 4, o.look().Pending)
}

func TestTheActuatorFindsABlockedPartition(t *testing.T) {
	r := newRig(t).needs(10)
	cfg := config()
	cfg.Partitions, cfg.Subject = 2, "s.%d"
	o := r.operate(cfg, leak)
	_, err := r.js.Publish(bg, "s.1", nil)
	require.NoError(t, err)
	assert.Regexp(t, "^1 of 2 partitions blocked. Partition 1 has waited for message 1 .*hunter2 refused", o.awaitFinding("blocked", "feed has a blocked partition"))
}

func TestTheActuatorAnswersWhileTheBrokerIsDown(t *testing.T) {
	o := newRig(t).operate(config(), succeed)
	o.stopBroker()
	defer o.startBroker()
	assert.Contains(t, o.awaitFinding("down", "feed is down"), "The reason is")
	assert.Equal(t, http.StatusServiceUnavailable, o.post(`{"paused":true}`))
}
