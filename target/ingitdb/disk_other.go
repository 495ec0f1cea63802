//go:build !linux

package ingitdb

import (
	"errors"
	"os"
)

const unpolled = 0

func flushDisk(folder) error { return errors.ErrUnsupported }

func rename(from, to string) error { return os.Rename(from, to) }
