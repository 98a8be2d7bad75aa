package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

// A sender makes one attempt at a delivery. Its command adds a timeout, and a breaker
// that leaves the receiver alone while it is down.
type sender struct {
	command *command.Command
	client  *http.Client
	url     string
}

type senderParams struct {
	fx.In
	Lifecycle fx.Lifecycle
	Command   *command.Command `name:"receiver"`
	URL       receiverURL
}

func newSender(in senderParams) *sender {
	client := &http.Client{
		Transport: &http.Transport{MaxIdleConnsPerHost: in.Command.Config().MaxConcurrent},
		// Following a redirect may turn the POST into a GET, which delivers nothing.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	in.Lifecycle.Append(fx.StopHook(client.CloseIdleConnections))
	return &sender{command: in.Command, client: client, url: string(in.URL)}
}

func (s *sender) send(ctx context.Context, e event) error {
	_, err := command.Execute(ctx, s.command, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.post(ctx, e)
	}, nil)
	return err
}

func (s *sender) post(ctx context.Context, e event) error {
	body, err := json.Marshal(e)
	if err != nil {
		return executor.Permanent(err)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := s.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 4<<10) // so that the connection is used again
	return judge(resp)
}

// judge tells the pool whether and when to retry. BadRequest tells the breaker that
// the receiver is up.
func judge(resp *http.Response) error {
	err := fmt.Errorf("the receiver answered %s", resp.Status)
	switch status := resp.StatusCode; {
	case status < 300:
		return nil
	case status == http.StatusTooManyRequests:
		return command.BadRequest(executor.RetryAfter(err, retryAfter(resp.Header.Get("Retry-After"))))
	case status == http.StatusBadRequest, status == http.StatusRequestEntityTooLarge, status == http.StatusUnprocessableEntity:
		return command.BadRequest(executor.Permanent(err)) // This event is at fault, and the next may do.
	default:
		return err
	}
}

// retryAfter reads the header, which has seconds or a date. It waits an hour at most.
func retryAfter(header string) time.Duration {
	wait := time.Second
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(header); err == nil {
		wait = time.Until(date)
	}
	return min(wait, time.Hour)
}
