package ingitdb

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/maphash"
	"path"
	"regexp"
	"runtime"
	"strings"
)

const (
	keyEncoding = "tilde-v1"
	maxName     = 255
)

// deviceName matches the names that Windows keeps for itself.
var deviceName = regexp.MustCompile(`^(?i:con|prn|aux|nul|(?:com|lpt)[0-9])$`)

// encodeName returns the file name of an id, which is safe on every system and never leaves its folder.
func encodeName(id string) string {
	stem, _, _ := strings.Cut(id, ".")
	device := len(stem) <= 4 && deviceName.MatchString(stem)
	name := make([]byte, 0, 64)
	for i := range len(id) {
		c := id[i]
		plain := c|0x20 >= 'a' && c|0x20 <= 'z' || c >= '0' && c <= '9' || strings.IndexByte("-_@+=,", c) >= 0 || c == '.' && i > 0 && i < len(id)-1
		if plain && (i > 0 || !device) {
			name = append(name, c)
		} else {
			name = append(name, '~', "0123456789ABCDEF"[c>>4], "0123456789ABCDEF"[c&15])
		}
	}
	return string(name)
}

// decodeName returns the id of a file name, and false for a name that encodeName never gives.
func decodeName(name string) (string, bool) {
	id := make([]byte, 0, len(name))
	for i := 0; i < len(name); i++ {
		if name[i] == '~' && i+2 < len(name) {
			id, _ = hex.AppendDecode(id, []byte(name[i+1:i+3])) // a fault shows below
			i += 2
		} else {
			id = append(id, name[i])
		}
	}
	return string(id), len(id) > 0 && encodeName(string(id)) == name
}

// tooLong reports whether a file cannot have this name on every system.
func (f folder) tooLong(name string) bool {
	maxPath := 1023
	if runtime.GOOS == "windows" {
		maxPath = 259
	}
	for part := range strings.SplitSeq(name, "/") {
		if len(part) > maxName {
			return true
		}
	}
	return len(f)+1+len(name) > maxPath
}

var (
	errCase  = errors.New("its file or folder differs only in case from another, which macOS and Windows cannot keep apart; if that document is gone, prune it and run again")
	errTaken = errors.New("its file has the name of another record's folder, or its folder that of a file")
)

// What a name stands for.
const (
	noEntry, fileEntry, folderEntry int32 = 0, 1, 2
	// listed is added once all the entries below the name are in the table.
	listed int32 = 4
)

// names knows the entries of the folders that were written to, by their hashes.
type names struct {
	root folder
	seed maphash.Seed
	// table says what each name stands for, and how many names have each spelling in lower case.
	table table
	// lastDir is known to be claimed and listed.
	lastDir string
}

func (n *names) reset() {
	n.table.clear()
	n.lastDir = ""
}

// hashes returns the keys of a name and of its spelling in lower case. They start alike, and so share a bucket.
func (n *names) hashes(name string) (exact, folded uint64) {
	const low, isExact = 1<<32 - 1, 2
	folded = maphash.String(n.seed, strings.ToLower(name)) &^ isExact
	return folded&^low | maphash.String(n.seed, name)>>32 | isExact, folded
}

func (n *names) get(name string) int32 {
	exact, _ := n.hashes(name)
	return n.table.get(exact)
}

func (n *names) set(name string, entry int32) {
	exact, folded := n.hashes(name)
	if change := min(entry, 1) - min(n.table.get(exact), 1); change != 0 {
		n.table.set(folded, n.table.get(folded)+change)
	}
	n.table.set(exact, entry)
}

func (n *names) forget(name string) {
	if n.get(name) != noEntry {
		n.set(name, noEntry)
		n.lastDir = ""
	}
}

func entryOf(isDir bool) int32 {
	if isDir {
		return folderEntry
	}
	return fileEntry
}

func (n *names) list(dir string) error {
	was := n.get(dir)
	if was&listed != 0 {
		return n.table.err
	}
	err := n.root.each(dir, func(name string, isDir bool) error {
		n.set(path.Join(dir, name), entryOf(isDir))
		return n.table.err
	})
	if err == nil {
		n.set(dir, was|listed)
	}
	return err
}

// has reports whether a file of exactly this name exists, even on a disk that ignores case.
func (n *names) has(name string) (bool, error) {
	if name == "." {
		return true, nil
	}
	if ok, err := n.has(path.Dir(name)); !ok || err != nil {
		return false, err
	}
	err := n.list(path.Dir(name))
	return n.get(name) != noEntry, cmp.Or(err, n.table.err)
}

// claim reserves a name and those of the folders above it, and reports whether it existed. It fails with errCase or
// errTaken if another entry is in the way.
func (n *names) claim(name string, isDir bool) (existed bool, err error) {
	if dir := path.Dir(name); dir != n.lastDir {
		if err := n.enter(dir); err != nil {
			return false, err
		}
		n.lastDir = dir
	}
	exact, folded := n.hashes(name)
	switch was, alike := n.table.get(exact), n.table.get(folded); {
	case n.table.err != nil:
		return false, n.table.err
	case was != noEntry && was&entryOf(isDir) == 0:
		return false, errTaken
	case was != noEntry:
		return true, nil
	case alike > 0:
		return false, errCase
	}
	n.table.set(exact, entryOf(isDir))
	n.table.set(folded, 1)
	return false, n.table.err
}

func (n *names) enter(dir string) error {
	if dir == "." {
		return n.list(dir)
	}
	switch existed, err := n.claim(dir, true); {
	case err != nil:
		return err
	case existed:
		return n.list(dir)
	}
	n.set(dir, folderEntry|listed)
	return nil
}

// shown quotes a name or id for a message, and cuts a long one.
func shown(name string) string { return fmt.Sprintf("%.300q", name) }
