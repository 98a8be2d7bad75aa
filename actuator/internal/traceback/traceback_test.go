package traceback

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/internal/goid"
)

func TestHeadersUnderEachTracebackSetting(t *testing.T) {
	for header, status := range map[string]string{
		"goroutine 7 [chan receive]:":                                   "chan receive",
		"goroutine 7 [select (no cases), 3 minutes, locked to thread]:": "select (no cases)",
		"goroutine 7 gp=0xc000002380 m=0 mp=0x5a1 [running]:":           "running",
		`goroutine 7 [sleep labels:{"pool": "a], [b"}]:`:                "sleep",
	} {
		assert.Equal(t, []Goroutine{{7, status, "main.f()"}}, parse(header+"\nmain.f()\n"))
	}
}

func TestFrames(t *testing.T) {
	g := Goroutine{Stack: "panic({0x1, 0x2})\n\t/go/panic.go:7 +0x1d\n" +
		"example.com/a%2ev2.(*Box[...]).Get(...)\n\tC:/my code/box.go:12\n" +
		"...5 frames elided...\n" +
		"created by net/http.(*Server).Serve in goroutine 1\n\t/go/server.go:34 +0x4 fp=0x1"}
	assert.Equal(t, []Frame{
		{"runtime", "panic", "/go/panic.go", 7},
		{"example.com/a%2ev2", "(*Box[...]).Get", "C:/my code/box.go", 12},
		{"created by net/http", "(*Server).Serve", "/go/server.go", 34},
	}, g.Frames())
}

func descend(depth int, then func()) {
	if depth == 0 {
		then()
		return
	}
	descend(depth-1, then)
}

func TestAllOutgrowsItsFirstBuffer(t *testing.T) {
	const deep = 100
	ids := make(chan uint64)
	for range deep {
		go descend(80, func() { ids <- goid.Current(); <-t.Context().Done() })
	}
	var want, got []uint64
	for range deep {
		want = append(want, <-ids)
	}
	all, omitted := All()
	assert.Zero(t, omitted)
	for _, g := range all {
		require.NotEmpty(t, g.Frames())
		got = append(got, g.ID)
	}
	assert.Subset(t, got, want)
}
