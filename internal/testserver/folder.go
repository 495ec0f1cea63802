package testserver

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// janitorScript waits until its input closes, which happens however this process ends.
// Each .pid file holds the signal that ends a server at once, and its process group.
const janitorScript = `
read -r _
for file in "$1"/*.pid; do read -r signal group < "$file" && kill -"$signal" -"$group"; done
sleep 1
rm -rf "$1"`

// home is the folder that holds all others.
type home struct {
	path string
	// lifeline is the janitor's input, kept here so that it is not collected and closed.
	lifeline io.Closer
}

var sharedHome = Shared(func(t TB) home {
	path, err := os.MkdirTemp("", "decant-test-")
	check(t, "make a temporary folder", err)
	check(t, "open the temporary folder to servers", os.Chmod(path, 0o711))
	janitor := exec.Command("sh", "-c", janitorScript, "decant-janitor", path)
	janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	lifeline, err := janitor.StdinPipe()
	check(t, "connect to the janitor", err)
	check(t, "start the janitor", janitor.Start())
	return home{path, lifeline}
})

// Dir returns a new folder. Unlike that of testing.T, it is removed even if the test binary is killed.
func Dir(t TB) string {
	t.Helper()
	dir, err := os.MkdirTemp(sharedHome(t).path, "")
	check(t, "make a folder", err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// nobody is the user for servers that refuse to run as root. It is nil for anyone but root.
func nobody() *syscall.Credential {
	if os.Geteuid() != 0 {
		return nil
	}
	return &syscall.Credential{Uid: 65534, Gid: 65534}
}

// unprivilegedDir returns a new folder that an unprivileged server can write to.
func unprivilegedDir(t TB) string {
	t.Helper()
	dir := Dir(t)
	if user := nobody(); user != nil {
		check(t, "hand over a folder", os.Chown(dir, int(user.Uid), int(user.Gid)))
	}
	return dir
}

func writeFile(t TB, dir, name, text string, mode os.FileMode) string {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, "write "+name, os.WriteFile(path, []byte(text), mode))
	return path
}
