package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/threadpool/threadpool/internal/testproc"
)

func TestExampleNeedsNoSetUpAndASecondCopyJoinsIt(t *testing.T) {
	first := testproc.Start(t, ".")
	second := testproc.Start(t, ".", strings.Fields(first.Await(`go run -C examples/fleet \. (.+)`)[1])...)
	for _, p := range []*testproc.Process{second, first} {
		p.Await(`"handled here": [1-9]`)
		if p == first { // it is alone by now, so it wins every time
			p.Await(`summary.*"handled by the fleet": [1-9]`)
		}
		output := p.Terminate()
		assert.Contains(t, output, "feed stopped\t")
		assert.NotRegexp(t, `ERROR|WARN\s+natsfx`, output) // the pool may well be saturated
	}
}
