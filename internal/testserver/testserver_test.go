package testserver

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const childVariable = "DECANT_TEST_CHILD"

// child returns a command that runs only the current test, in another process.
func child(t *testing.T, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(append(os.Environ(), childVariable+"=1", "DECANT_TEST_SKIPS="), env...)
	return cmd
}

func TestServersEndWithAKilledTest(t *testing.T) {
	if os.Getenv(childVariable) != "" {
		fmt.Println("started", SharedPostgres(t).Addr, sharedHome(t).path)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	PostgresProgram(t, "initdb")
	cmd := child(t)
	stdin, err := cmd.StdinPipe()
	check(t, "connect to the child", err)
	defer stdin.Close()
	stdout, err := cmd.StdoutPipe()
	check(t, "connect to the child", err)
	check(t, "start the child", cmd.Start())
	var addr, folder string
	for lines := bufio.NewScanner(stdout); addr == "" && lines.Scan(); {
		_, _ = fmt.Sscanf(lines.Text(), "started %s %s", &addr, &folder)
	}
	conn, err := net.Dial("tcp", addr)
	check(t, "reach the child's server", err)
	_ = conn.Close()

	check(t, "kill the child", cmd.Process.Kill())
	_ = cmd.Wait()
	Await(t, "the janitor", func(context.Context) error {
		if conn, err := net.Dial("tcp", addr); err == nil {
			return errors.Join(errors.New("the server still listens"), conn.Close())
		}
		if _, err := os.Stat(folder); err == nil {
			return errors.New("the folder is still there")
		}
		return nil
	})
}

func TestMissingServerFailsOnlyInCI(t *testing.T) {
	if os.Getenv(childVariable) != "" {
		Program(t, "no-such-server")
	}
	for ci, want := range map[string]string{"": "--- SKIP", "true": "--- FAIL"} {
		output, _ := child(t, "CI="+ci).Output()
		if !strings.Contains(string(output), want) || !strings.Contains(string(output), "no-such-server") {
			t.Errorf("with CI=%q, want %s and the server's name:\n%s", ci, want, output)
		}
	}
}
