package main

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/decant/decant/internal/testserver"
)

func init() { register("copy/flat/bson-ingitdb", copyToFiles) }

// filesAtOnce is about what one of decant's commits holds.
const filesAtOnce = 20_000

type recordFile struct {
	name string
	text []byte
}

// emptyFolder returns a new folder on a disk that has nothing left to flush.
func emptyFolder(b *bench) string {
	dir := testserver.Dir(b)
	syscall.Sync()
	return dir
}

func copyToFiles(b *bench) {
	dump := smallFlat.file(b, ".bson")
	into := func(dir string) sample { return b.sync(smallFlat.size(), dump, "ingitdb://"+dir, "--allow-git") }
	model := emptyFolder(b)
	into(model)
	names, err := filepath.Glob(filepath.Join(model, "*", "$records", "*"))
	if b.must(err); len(names) != smallFlat.size() {
		b.Fatalf("decant wrote %d files of %d", len(names), smallFlat.size())
	}
	files := make([]recordFile, len(names))
	for i, name := range names {
		files[i].name = filepath.Base(name)
		files[i].text, err = os.ReadFile(name)
		b.must(err)
	}
	s := b.measure(func() sample { return into(emptyFolder(b)) }, func() sample {
		dir := emptyFolder(b)
		return timed(func() { b.must(writeSafely(dir, files)) })
	}, func() sample { return into(model) })
	b.report(within(s[0], "a loop that writes the same bytes as safely", s[1], floorGoal))
	b.report(beside(s[2], "the first copy", s[0]).as("unchanged"))
}

// writeSafely is the floor: each file is written aside, read back, flushed, renamed and flushed again.
// Like decant, it flushes many files at once, which is far quicker than one by one.
func writeSafely(dir string, files []recordFile) error {
	for batch := range slices.Chunk(files, filesAtOnce) {
		for _, f := range batch {
			aside := filepath.Join(dir, ".tmp-"+f.name)
			if err := os.WriteFile(aside, f.text, 0o600); err != nil {
				return err
			}
			if back, err := os.ReadFile(aside); err != nil || !bytes.Equal(back, f.text) {
				return errors.Join(errors.New("a file does not read back"), err)
			}
		}
		syscall.Sync()
		for _, f := range batch {
			if err := os.Rename(filepath.Join(dir, ".tmp-"+f.name), filepath.Join(dir, f.name)); err != nil {
				return err
			}
		}
		syscall.Sync()
	}
	return nil
}
