package ingitdb

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

const (
	fileMode, dirMode = 0o666, 0o777
	// fewFiles is the most that are flushed one by one where the system can flush a whole disk.
	fewFiles = 64
)

// folder is an absolute path. Its methods take the names inside it with slashes.
type folder string

func (f folder) at(name string) string {
	return string(f) + string(filepath.Separator) + filepath.FromSlash(name)
}

func (f folder) has(name string) bool {
	_, err := os.Lstat(f.at(name))
	return err == nil
}

func unlessAbsent(err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

// read returns nil for a file that does not exist.
func (f folder) read(name string) ([]byte, error) {
	data, err := os.ReadFile(f.at(name))
	return data, unlessAbsent(err)
}

// list returns the entries of a folder in order, and none if it does not exist.
func (f folder) list(dir string) ([]os.DirEntry, error) {
	entries, err := os.ReadDir(f.at(dir))
	return entries, unlessAbsent(err)
}

// each visits the entries of a folder in no order, and without holding them all.
func (f folder) each(dir string, visit func(name string, isDir bool) error) error {
	file, err := os.Open(f.at(dir))
	if err != nil {
		return unlessAbsent(err)
	}
	defer file.Close()
	for {
		entries, err := file.ReadDir(1024)
		for _, entry := range entries {
			if err := visit(entry.Name(), entry.IsDir()); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// create writes a file and reads it back.
func (f folder) create(name string, data []byte) error {
	file, err := os.OpenFile(f.at(name), os.O_RDWR|os.O_CREATE|os.O_TRUNC|unpolled, fileMode)
	if err != nil {
		return err
	}
	stored := make([]byte, len(data))
	if _, err = file.Write(data); err == nil {
		_, err = file.ReadAt(stored, 0)
	}
	if err == nil && !bytes.Equal(stored, data) {
		err = fmt.Errorf("%s: %w; check the disk", file.Name(), ErrRoundTrip)
	}
	return errors.Join(err, file.Close())
}

// flush makes files or folders durable. It passes over those that no longer exist.
func (f folder) flush(names ...string) error {
	if len(names) > fewFiles {
		if err := flushDisk(f); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	var group errgroup.Group
	group.SetLimit(16)
	for _, name := range names {
		group.Go(func() error { return unlessAbsent(flushFile(f.at(name))) })
	}
	return group.Wait()
}

func flushFile(name string) error {
	flag := os.O_RDONLY
	if runtime.GOOS == "windows" {
		// Windows flushes only what is open for writing, and no folders.
		if info, err := os.Stat(name); err != nil || info.IsDir() {
			return err
		}
		flag = os.O_RDWR
	}
	file, err := os.OpenFile(name, flag, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// above lists the folders that lead to a name, the deepest first and "." last.
func above(name string) (dirs []string) {
	for i := strings.LastIndexByte(name, '/'); i > 0; i = strings.LastIndexByte(name[:i], '/') {
		dirs = append(dirs, name[:i])
	}
	return append(dirs, ".")
}

// inParallel divides items among the cores.
func inParallel[T any](items []T, do func(part []T) error) error {
	var group errgroup.Group
	for part := range slices.Chunk(items, max(64, len(items)/runtime.GOMAXPROCS(0)+1)) {
		group.Go(func() error { return do(part) })
	}
	return group.Wait()
}
