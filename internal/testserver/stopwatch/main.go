// Command stopwatch runs a program and writes its wall time, CPU time and peak memory to descriptor 3.
//
// A process inherits its parent's peak memory, so only a parent as small as this one can measure it.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

func main() {
	syscall.CloseOnExec(3)
	cmd := exec.Command(os.Args[1], os.Args[2:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	start := time.Now()
	if err := cmd.Run(); cmd.ProcessState == nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(127)
	}
	wall, state := time.Since(start), cmd.ProcessState
	peak := state.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS != "darwin" {
		peak *= 1024
	}
	fmt.Fprintf(os.NewFile(3, "usage"), "%d %d %d\n", wall, state.UserTime()+state.SystemTime(), peak)
	os.Exit(state.ExitCode())
}
