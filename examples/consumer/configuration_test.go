package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/internal/testproc"
)

func TestEditingTheFileResizesTheRunningPool(t *testing.T) {
	example := testproc.Start(t, ".")
	path := example.Await(`configuration loaded.*"file": "(.*)"`)[1]

	edited := strings.Replace(string(defaultConfig), "core-size: 5", "core-size: 8", 1)
	require.NoError(t, os.WriteFile(path, []byte(edited), 0o600))
	example.Await(`setting changed.*consumerQueueThreadPool.core-size", "old": "5", "new": "8"`)
	example.Terminate()
	assert.NoFileExists(t, path)
}
