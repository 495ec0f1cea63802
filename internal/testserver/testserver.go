// Package testserver starts real servers for tests and benchmarks, on loopback and in temporary folders.
//
// A server from a Start function stops with the test that started it; one from a Shared function serves the
// whole test binary. No TestMain is needed: whatever still runs when the binary ends, even by kill -9, is stopped
// and its folder removed. A missing server skips the test, or fails it under CI=true.
package testserver

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// TB is the part of testing.TB that servers need. Fatalf and Skipf do not return.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
	Cleanup(func())
}

// Password is the password of every server that asks for one. No output of decant may contain it.
const Password = "pw-Xq7sesame"

// patience bounds every wait. It is generous because tests share their machine.
const patience = 3 * time.Minute

// Missing skips the test for lack of something, or fails it under CI=true.
func Missing(t TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("missing: %s", what)
	}
	skip(t, what)
}

// skip also adds the cause to the list that `make test` prints at its end.
func skip(t TB, what string) {
	t.Helper()
	if list, err := os.OpenFile(os.Getenv("DECANT_TEST_SKIPS"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		fmt.Fprintln(list, what)
		_ = list.Close()
	}
	t.Skipf("missing: %s", what)
}

// Program returns the path of a program on PATH.
func Program(t TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" is not on PATH")
	}
	return path
}

// Data returns a path inside the folder of outside test data, and skips the test if there is no such folder.
func Data(t TB, elements ...string) string {
	t.Helper()
	root := os.Getenv("DECANT_TEST_DATA")
	if root == "" {
		skip(t, "DECANT_TEST_DATA is not set")
	}
	return filepath.Join(root, filepath.Join(elements...))
}

// Shared returns a function that calls start once for the whole test binary. What start registers
// with Cleanup is not run. If start skips or fails, the next caller tries again.
func Shared[T any](start func(TB) T) func(TB) T {
	var (
		mu    sync.Mutex
		value *T
	)
	return func(t TB) T {
		t.Helper()
		mu.Lock()
		defer mu.Unlock()
		if value == nil {
			value = new(start(lasting{t}))
		}
		return *value
	}
}

type lasting struct{ TB }

func (lasting) Cleanup(func()) {}

// Port returns a free loopback port. It lies below the range given to outgoing connections,
// so it stays free while its server restarts.
func Port(t TB) int {
	t.Helper()
	var listener net.Listener
	Await(t, "a free port", func(context.Context) (err error) {
		listener, err = net.Listen("tcp", loopback(10000+rand.IntN(22000)))
		return err
	})
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// Await calls try until it succeeds, and fails the test with the last error if that takes minutes.
func Await(t TB, what string, try func(context.Context) error) {
	t.Helper()
	check(t, "wait for "+what, poll(context.Background(), try))
}

func poll(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := try(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		case <-time.After(pause):
		}
	}
}

var names atomic.Int64

func freshName() string { return fmt.Sprintf("test_%d", names.Add(1)) }

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func check(t TB, action string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", action, err)
	}
}

func run(t TB, cmd *exec.Cmd) {
	t.Helper()
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}
