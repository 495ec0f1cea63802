package testserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
)

// SharedTemporal returns the test binary's Temporal server. Tests keep apart by their task queues.
var SharedTemporal = Shared(StartTemporal)

// TemporalEnv keeps the user's own Temporal settings from a client, and the server's version check from the network.
var TemporalEnv = []string{
	"TEMPORAL_VERSION_CHECK_DISABLED=1", "TEMPORAL_CONFIG_FILE=" + os.DevNull, "TEMPORAL_NAMESPACE=default",
}

// StartTemporal starts Temporal's development server, in memory and without its web interface.
func StartTemporal(t TB) *Process {
	t.Helper()
	path, port := Program(t, "temporal"), Port(t)
	return Start(t, Command{
		Path: path, Port: port, Env: TemporalEnv,
		Args: []string{
			"server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", strconv.Itoa(port), "--log-level", "error",
			"--dynamic-config-value", "frontend.enableServerVersionCheck=false",
		},
		Ready: func(ctx context.Context) error {
			cmd := exec.CommandContext(ctx, path, "task-queue", "describe", "--task-queue", "ready", "--address", loopback(port))
			cmd.Env = append(os.Environ(), TemporalEnv...)
			return cmd.Run()
		},
	})
}

// Worker is a running `decant worker`.
type Worker struct{ *Process }

// StartWorker runs a worker with further variables and arguments until the test ends, and waits until it has started.
func StartWorker(t TB, env []string, args ...string) Worker {
	t.Helper()
	w := Worker{launch(t, Command{Path: Binary(t), Args: append([]string{"worker"}, args...), Env: append(env[:len(env):len(env)], TemporalEnv...)})}
	w.AwaitLog(t, "Taking chunks")
	return w
}

// AwaitLog waits until the worker has printed a text.
func (w Worker) AwaitLog(t TB, text string) {
	t.Helper()
	check(t, "wait for a worker", poll(w.running, func(context.Context) error {
		if log := w.Log(); !strings.Contains(log, text) {
			return fmt.Errorf("no %q in:\n%s", text, log)
		}
		return nil
	}))
}

// Signal sends a signal, such as SIGSTOP, and does not wait.
func (w Worker) Signal(t TB, signal syscall.Signal) {
	t.Helper()
	check(t, "signal a worker", syscall.Kill(w.pid, signal))
}
