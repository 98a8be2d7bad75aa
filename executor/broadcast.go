package executor

// A broadcast wakes everyone who is waiting for it. Unlike a sync.Cond it can be used in a
// select. Its owner's lock guards it.
type broadcast struct{ c chan struct{} }

// next returns a channel that the next call of wakeAll closes.
func (b *broadcast) next() <-chan struct{} {
	if b.c == nil {
		b.c = make(chan struct{})
	}
	return b.c
}

func (b *broadcast) wakeAll() {
	if b.c != nil {
		close(b.c)
		b.c = nil
	}
}
