package naming_test

import (
	"bytes"
	"context"
	"fmt"
	"runtime/pprof"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/threadpool/threadpool/naming"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	format, err := naming.Parse("consumer-%02d")
	if err != nil {
		panic(err)
	}
	ctx := naming.Label(context.Background(), "consumers", format.Name(7))
	fmt.Println(pprof.Label(ctx, "thread"))
	// Output: consumer-07 true
}

func TestValidFormats(t *testing.T) {
	for pattern, want := range map[string]string{"%d": "7", "w-%d": "w-7", "%03d-w": "007-w", "100%%-%d": "100%-7", "%%%d": "%7", "é%d": "é7"} {
		format, err := naming.Parse(pattern)
		require.NoError(t, err)
		assert.Equal(t, want, format.Name(7))
	}
	assert.Equal(t, "7", naming.Format{}.Name(7))
}

func TestInvalidFormatsSayWhy(t *testing.T) {
	for pattern, want := range map[string]string{
		"": "0 numbers", "worker": "0 numbers", "%%d": "0 numbers", "%d-%d": "2 numbers",
		"w-%s": `verb "%s"`, "%d-%v": `verb "%v"`, "%d%": `verb "%"`, "%9999999d": "verb", "%[1]d": "verb", "%d\xff": "UTF-8",
	} {
		_, err := naming.Parse(pattern)
		assert.ErrorContains(t, err, want, pattern)
	}
}

func TestLabelShowsInTheGoroutineProfile(t *testing.T) {
	naming.Label(t.Context(), "mail", "mail-3")
	var profile bytes.Buffer
	require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	assert.Contains(t, profile.String(), `{"pool":"mail", "thread":"mail-3"}`)
}
