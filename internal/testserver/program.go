package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// Binary builds the decant command, once, and returns its path. DECANT_TEST_BINARY names one that is already built.
var Binary = Shared(func(t TB) string {
	if path := os.Getenv("DECANT_TEST_BINARY"); path != "" {
		return path
	}
	return build(t, "cmd/decant")
})

var stopwatch = Shared(func(t TB) string { return build(t, "internal/testserver/stopwatch") })

func build(t TB, pkg string) string {
	t.Helper()
	path := filepath.Join(Dir(t), filepath.Base(pkg))
	run(t, exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "github.com/decant/decant/"+pkg))
	return path
}

// Usage is what a process cost.
type Usage struct {
	Wall, CPU time.Duration
	// Peak is its largest resident size in bytes.
	Peak int64
}

// Measure runs cmd, and returns its cost beside the error of cmd.Run.
func Measure(t TB, cmd *exec.Cmd) (Usage, error) {
	t.Helper()
	reader, writer, err := os.Pipe()
	check(t, "make a pipe", err)
	defer reader.Close()
	cmd.Path, cmd.ExtraFiles = stopwatch(t), []*os.File{writer}
	cmd.Args = append([]string{cmd.Path}, cmd.Args...)
	runErr := cmd.Run()
	_ = writer.Close()

	var usage Usage
	if _, err := fmt.Fscan(reader, &usage.Wall, &usage.CPU, &usage.Peak); runErr == nil {
		check(t, "read the stopwatch", err)
	}
	return usage, runErr
}
