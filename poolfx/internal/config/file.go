package config

import (
	"errors"
	"io"
	"io/fs"
	"os"
)

// maxFileSize bounds what the YAML parser spends on a file, since nothing can stop it once it has begun.
const maxFileSize = 256 << 10

// A reading is what the file held at one moment, or why it could not be read.
type reading struct{ content, problem string }

// readFile opens the path anew each time, and so follows an editor's rename and
// a ConfigMap's swap of symbolic links.
func readFile(path string) reading {
	content, err := readLimited(path)
	if err == nil {
		return reading{content: string(content)}
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err // the report has the path
	}
	return reading{problem: "cannot read the file: " + err.Error()}
}

func readLimited(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() { // opening a pipe could block for ever
		return nil, errors.New("it is a directory, pipe or device, not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(content) > maxFileSize {
		return nil, errors.New("it is larger than the limit of 256 KiB")
	}
	return content, err
}
