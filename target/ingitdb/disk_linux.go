package ingitdb

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// unpolled has no effect on a plain file, but spares the calls by which package os would set and unset it.
const unpolled = unix.O_NONBLOCK

// flushDisk makes everything on the folder's file system durable, for about the price of flushing one file.
func flushDisk(f folder) error {
	dir, err := os.Open(string(f))
	if err != nil {
		return err
	}
	return errors.Join(os.NewSyscallError("syncfs", unix.Syncfs(int(dir.Fd()))), dir.Close())
}

// rename is os.Rename without its look at what the new name holds.
func rename(from, to string) error {
	if err := unix.Rename(from, to); err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}
