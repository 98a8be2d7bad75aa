package access

// A KindDoor hides what is true of every value of a public type, such as the
// table of a pool's settings, where a [Door] hides what belongs to one value.
// K is an empty, unexported struct whose methods give the answers. The public
// struct embeds the door under an unexported alias, and it takes no memory.
type KindDoor[K any] struct{}

func (KindDoor[K]) kind() (k K) { return k }

// KindOf returns the K of v's type. v may be a zero value:
//
//	access.KindOf(new(executor.Pool)).Settings()
func KindOf[K any](v interface{ kind() K }) K { return v.kind() }
