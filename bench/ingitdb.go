package main

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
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

const folderScheme = "ingitdb://"

// toFiles gives a new folder on a disk that has nothing left to flush.
var toFiles = destination{"ingitdb", func(b *bench) testserver.SQL {
	dir := testserver.Dir(b)
	syscall.Sync()
	return testserver.SQL{Address: folderScheme + dir}
}, exportFiles}

func folderOf(db testserver.SQL) string { return strings.TrimPrefix(db.Address, folderScheme) }

func exportFiles(b *bench, filled testserver.SQL) func(testserver.SQL) sample {
	names, err := filepath.Glob(filepath.Join(folderOf(filled), "*", "$records", "*"))
	if b.must(err); len(names) == 0 {
		b.Fatalf("decant wrote no files")
	}
	files := make([]recordFile, len(names))
	for i, name := range names {
		files[i].name = filepath.Base(name)
		files[i].text, err = os.ReadFile(name)
		b.must(err)
	}
	return func(empty testserver.SQL) sample {
		return timed(func() { b.must(writeSafely(folderOf(empty), files)) })
	}
}

func copyToFiles(b *bench) {
	from, model := fromBSON(b, smallFlat), toFiles.fresh(b)
	b.copyInto(from, model)
	write := exportFiles(b, model)
	s := b.measure(b.firstCopy(from, toFiles), func() sample { return write(toFiles.fresh(b)) }, func() sample { return b.copyInto(from, model) })
	b.report(within(s[0], "a loop that writes the same bytes as safely", s[1], floorGoal))
	b.report(within(s[2], "the first copy", s[0], secondPassGoal).as("unchanged"))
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
