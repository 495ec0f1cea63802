package testserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// Command says how to run a server.
type Command struct {
	// Path comes from Program.
	Path string
	Args []string
	// Env is added to the environment.
	Env []string
	// Port is where the arguments tell the server to listen, on 127.0.0.1.
	Port int
	// Ready, if set, is called once the port is open and until it succeeds.
	Ready func(context.Context) error
	// Unprivileged runs the server as nobody when the tests run as root.
	Unprivileged bool
	// StopSignal shuts the server down cleanly, and KillSignal at once. The defaults are SIGTERM and SIGKILL.
	StopSignal, KillSignal syscall.Signal
}

// Process is a server that can be stopped and started again, with the same port and files.
// Its methods are not safe for concurrent use.
type Process struct {
	// Addr is its host and port.
	Addr string

	command Command
	dir     string
	pid     int
	// running ends when the process does.
	running context.Context
}

// Start runs a server until the test ends, and waits until it is ready.
func Start(t TB, command Command) *Process {
	t.Helper()
	p := launch(t, command)
	p.await(t)
	return p
}

// launch does not wait, so that several servers can start side by side.
func launch(t TB, command Command) *Process {
	t.Helper()
	command.StopSignal = cmp.Or(command.StopSignal, syscall.SIGTERM)
	command.KillSignal = cmp.Or(command.KillSignal, syscall.SIGKILL)
	p := &Process{Addr: loopback(command.Port), command: command, dir: unprivilegedDir(t)}
	p.spawn(t)
	t.Cleanup(func() { p.Kill(t) })
	return p
}

// Start starts a stopped server again.
func (p *Process) Start(t TB) {
	t.Helper()
	p.spawn(t)
	p.await(t)
}

// Stop shuts the server down cleanly.
func (p *Process) Stop(t TB) {
	t.Helper()
	p.end(t, p.command.StopSignal)
}

// Kill ends the server as a crash would.
func (p *Process) Kill(t TB) {
	t.Helper()
	p.end(t, p.command.KillSignal)
}

// Restart is Stop and then Start.
func (p *Process) Restart(t TB) {
	t.Helper()
	p.Stop(t)
	p.Start(t)
}

// PID returns the id of the latest process.
func (p *Process) PID() int { return p.pid }

// Log returns what the server has printed since it last started.
func (p *Process) Log() string {
	text, _ := os.ReadFile(filepath.Join(p.dir, "log"))
	return string(text)
}

func (p *Process) spawn(t TB) {
	t.Helper()
	log, err := os.Create(filepath.Join(p.dir, "log"))
	check(t, "create a log", err)
	defer log.Close()

	cmd := exec.Command(p.command.Path, p.command.Args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.dir, log, log
	cmd.Env = append(os.Environ(), p.command.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if p.command.Unprivileged {
		cmd.SysProcAttr.Credential = nobody()
	}
	check(t, "start "+cmd.Path, cmd.Start())
	p.pid = cmd.Process.Pid
	record := writeFile(t, sharedHome(t).path, fmt.Sprint(p.pid, ".pid"), fmt.Sprintf("%d %d\n", p.command.KillSignal, p.pid), 0o600)

	running, ended := context.WithCancelCause(context.Background())
	p.running = running
	go func() {
		err := cmd.Wait()
		_ = os.Remove(record)
		ended(errors.Join(errors.New("the server ended"), err))
	}()
}

func (p *Process) await(t TB) {
	t.Helper()
	if err := poll(p.running, p.ready); err != nil {
		log := p.Log()
		t.Fatalf("start %s: %v\n%s", p.command.Path, err, log[max(0, len(log)-4000):])
	}
}

func (p *Process) ready(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.Addr)
	if err != nil {
		return err
	}
	_ = conn.Close()
	if p.command.Ready == nil {
		return nil
	}
	return p.command.Ready(ctx)
}

func (p *Process) end(t TB, signal syscall.Signal) {
	t.Helper()
	if p.running.Err() != nil {
		return
	}
	_ = syscall.Kill(-p.pid, signal)
	select {
	case <-p.running.Done():
	case <-time.After(patience):
		t.Fatalf("%s did not end on %v", p.command.Path, signal)
	}
}
