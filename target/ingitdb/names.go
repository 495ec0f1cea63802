package ingitdb

import (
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

// names knows the entries of the folders that were written to, by their hashes.
type names struct {
	root folder
	seed maphash.Seed
	// isDir has every entry, and folded counts them in lower case.
	isDir  map[uint64]bool
	folded map[uint64]int32
	listed map[uint64]bool
	// lastDir is known to be claimed and listed.
	lastDir string
}

func newNames(root folder) *names {
	return &names{root: root, seed: maphash.MakeSeed(), isDir: map[uint64]bool{}, folded: map[uint64]int32{}, listed: map[uint64]bool{}}
}

func (n *names) hash(name string) uint64 { return maphash.String(n.seed, name) }

func (n *names) foldedHash(name string) uint64 { return n.hash(strings.ToLower(name)) }

func (n *names) add(name string, isDir bool) {
	n.isDir[n.hash(name)] = isDir
	n.folded[n.foldedHash(name)]++
}

func (n *names) forget(name string) {
	if _, known := n.isDir[n.hash(name)]; known {
		delete(n.isDir, n.hash(name))
		n.folded[n.foldedHash(name)]--
		n.lastDir = ""
	}
}

func (n *names) list(dir string) error {
	if n.listed[n.hash(dir)] {
		return nil
	}
	err := n.root.each(dir, func(name string, isDir bool) error {
		n.add(path.Join(dir, name), isDir)
		return nil
	})
	n.listed[n.hash(dir)] = err == nil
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
	_, known := n.isDir[n.hash(name)]
	return known, err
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
	switch wasDir, known := n.isDir[n.hash(name)]; {
	case known && wasDir != isDir:
		return false, errTaken
	case known:
		return true, nil
	case n.folded[n.foldedHash(name)] > 0:
		return false, errCase
	}
	n.add(name, isDir)
	return false, nil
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
	n.listed[n.hash(dir)] = true
	return nil
}

// shown quotes a name or id for a message, and cuts a long one.
func shown(name string) string { return fmt.Sprintf("%.300q", name) }
