package config

import (
	"context"

	"go.uber.org/zap"
)

// Poll reads the file, and applies it if it has changed and the previous call
// read the same. That keeps out a file that is being written.
//
// If ctx ends during the read, Poll returns at once. Nothing can interrupt a read
// of a hung mount, so that is left to end by itself.
func (c *Configuration) Poll(ctx context.Context) {
	now, err := c.read(ctx)
	settled := now == c.lastRead
	c.lastRead = now
	if err != nil || !settled || now == c.lastJudged {
		return
	}
	c.lastJudged = now

	v, invalid := c.interpret(now)
	if invalid == nil {
		invalid = c.refuseSlips(v)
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

// read fails only if ctx ends. It waits for a slow read rather than begin
// another, so a hung mount holds one thread at most.
func (c *Configuration) read(ctx context.Context) (reading, error) {
	result := make(chan reading, 1)
	go func() { result <- readFile(c.path) }()
	select {
	case now := <-result:
		return now, ctx.Err()
	case <-ctx.Done():
		return reading{}, ctx.Err()
	}
}
