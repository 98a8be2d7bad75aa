package config

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
)

// Poll reads the file, and applies it if it has changed and the previous call
// read the same. That keeps out a file that is being written.
//
// Poll returns as soon as ctx ends, unless it is applying the file. Nothing can
// interrupt a read of a hung mount, so that read is left to end by itself.
func (c *Configuration) Poll(ctx context.Context) {
	now, err := c.read(ctx)
	settled := now == c.lastRead
	c.lastRead = now
	if err != nil || !settled || now == c.lastJudged {
		return
	}
	c.lastJudged = now

	var v version
	var invalid error
	if await(ctx, inBackground(func() { v, invalid = c.interpret(now) })) != nil {
		return
	}
	if v.emptyFile && now.problem == "" {
		invalid = errors.New(c.path + `: the file is empty: to return to the code's values, write "poolfx: {}"`)
	}
	if invalid == nil {
		if invalid = c.apply(v); invalid != nil {
			// A POST may yet remove the conflict, so the next poll tries again.
			c.lastJudged = reading{problem: "equal to no reading"}
		}
	}
	if invalid != nil && invalid.Error() != c.status.Problem {
		c.status.Problem = invalid.Error()
		c.log.Error("configuration file not applied: keeping the last good settings", zap.String("file", c.path), zap.Error(invalid))
	}
	c.ledger.SetFile(c.status)
}

// slowRead is how long a read of the file may take before the user is told.
const slowRead = 3 * time.Second

// read fails only if ctx ends. It waits for a slow read rather than begin
// another, so a hung mount holds one thread at most.
func (c *Configuration) read(ctx context.Context) (reading, error) {
	var now reading
	done := inBackground(func() { now = readFile(c.path) })
	patience, cancel := context.WithTimeout(ctx, slowRead)
	defer cancel()
	slow := await(patience, done) != nil && ctx.Err() == nil
	if slow {
		if !c.lastReadSlow {
			c.warnSlowRead()
		}
		waiting := c.status
		waiting.Problem = c.path + ": a read of the file has not ended after " + slowRead.String() + ": check its mount"
		c.ledger.SetFile(waiting)
		defer c.ledger.SetFile(c.status)
	}
	c.lastReadSlow = slow
	if err := await(ctx, done); err != nil {
		return reading{}, err
	}
	return now, nil
}

func (c *Configuration) warnSlowRead() {
	c.log.Warn("still waiting to read the configuration file: check its mount", zap.String("file", c.path), zap.Duration("waited", slowRead))
}

func inBackground(work func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	return done
}

// await returns nil if done is closed and ctx has not ended.
func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
	case <-ctx.Done():
	}
	return ctx.Err()
}
