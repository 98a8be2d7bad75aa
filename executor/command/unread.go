package command

import (
	"context"
	"io"
	"sync"

	"github.com/threadpool/threadpool/internal/linked"
)

// An unread is a resource in a completed future. It is the caller's if Get comes before its context
// ends, and otherwise it is closed.
type unread struct {
	ctx     *callContext
	unwatch func() bool
	decide  sync.Once
	err     error // why it is closed, or nil if it is the caller's
}

func newUnread(ctx *callContext, result io.Closer) *unread {
	u := &unread{ctx: ctx}
	u.unwatch = context.AfterFunc(ctx.arm(), func() {
		if u.claim() != nil {
			ctx.cmd.discard(result)
		}
	})
	return u
}

// claim returns nil if the resource is the caller's.
func (u *unread) claim() error {
	err := u.ctx.Err()
	if e := u.ctx.ended.Load(); err != nil && e.Cause == u.ctx.timedOut {
		err = e.Cause
	}
	if u.decide.Do(func() { u.err = err }); u.err == nil {
		u.unwatch()
	}
	return u.err
}

// cancel does nothing once the resource is the caller's.
func (u *unread) cancel() {
	if u.decide.Do(func() { u.err = context.Canceled }); u.err != nil {
		u.ctx.end(&linked.Ending{Err: context.Canceled})
	}
}
