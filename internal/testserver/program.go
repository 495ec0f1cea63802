package testserver

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// Binary builds the decant command, once, and returns its path.
// DECANT_TEST_BINARY names one that is already built.
var Binary = Shared(func(t TB) string {
	given := os.Getenv("DECANT_TEST_BINARY")
	if given == "" {
		return build(t, "cmd/decant")
	}
	given, err := filepath.Abs(given)
	check(t, "find the binary", err)
	link := filepath.Join(Dir(t), "decant") // scripts look for it by this name
	check(t, "link to the binary", os.Symlink(given, link))
	return link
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

// RunKilled runs decant again and again, killing it each time at a random moment within span, until a run succeeds.
// It calls killed after each kill, and returns the last run's output. The span grows, so a slow machine gets there too.
func RunKilled(t TB, span time.Duration, killed func(), args ...string) []byte {
	t.Helper()
	for binary := Binary(t); ; span += span / 10 {
		var stdout, stderr bytes.Buffer
		cmd := exec.Command(binary, args...)
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		check(t, "start decant", cmd.Start())
		timer := time.AfterFunc(rand.N(span), func() { _ = cmd.Process.Kill() })
		err := cmd.Wait()
		timer.Stop()
		switch {
		case err == nil:
			return stdout.Bytes()
		case cmd.ProcessState.Exited():
			t.Fatalf("decant: %v\n%s%s", err, &stdout, &stderr)
		}
		killed()
	}
}
