package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/zeebo/xxh3"

	"github.com/decant/decant/document"
	"github.com/decant/decant/mapping"
)

// MaxName is the length in bytes of the longest name that every target takes.
const MaxName = 63

// OwnPrefix starts the names of decant's own tables and indexes.
const OwnPrefix = "_decant_"

// systemColumns are PostgreSQL's. They are avoided everywhere, so that names do not depend on the target.
var systemColumns = []string{"ctid", "xmin", "xmax", "cmin", "cmax", "tableoid"}

// rowidNames are those under which SQLite lets no column be added to a table.
var rowidNames = []string{"rowid", "oid", "_rowid_"}

// snake returns name in snake_case, with nothing but letters, digits and single underscores between words.
func snake(name string) string {
	var out []rune
	runes := []rune(name)
	gap := false
	for i, r := range runes {
		// MySQL takes no letter past U+FFFF in a name.
		if r > 0xFFFF || !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) {
			gap = true
			continue
		}
		if len(out) > 0 && (gap || startsWord(runes, i)) {
			out = append(out, '_')
		}
		out, gap = append(out, unicode.ToLower(r)), false
	}
	return string(out)
}

// startsWord finds the capitals that start a word, as in userName and HTTPStatus but not in userIDs.
func startsWord(runes []rune, i int) bool {
	if !unicode.IsUpper(runes[i]) {
		return false
	}
	if !unicode.IsUpper(runes[i-1]) {
		return true
	}
	rest := runes[i+1:]
	plural := len(rest) > 0 && rest[0] == 's' && (len(rest) == 1 || !unicode.IsLower(rest[1]))
	return len(rest) > 0 && unicode.IsLower(rest[0]) && !plural
}

// pathName joins the steps of a path into a name, keeping the underscores that lead the first.
func pathName(path document.Path, ifEmpty string) string {
	if len(path) == 0 {
		return ifEmpty
	}
	words := make([]string, len(path))
	for i, step := range path {
		words[i] = cmp.Or(snake(step), "field")
	}
	lead := len(path[0]) - len(strings.TrimLeft(path[0], "_"))
	return path[0][:lead] + strings.Join(words, "_")
}

func columnName(path document.Path) string {
	name := pathName(path, "value")
	if slices.Contains(systemColumns, name) || slices.Contains(rowidNames, name) {
		return name + "_"
	}
	return name
}

func collectionName(collection string) string {
	levels := strings.Split(collection, "/")
	for i, level := range levels {
		levels[i] = pathName(document.Path{level}, "")
	}
	name := strings.Join(levels, "__")
	if reservedTable(name + "_") {
		return "t_" + name
	}
	return name
}

func reservedTable(name string) bool {
	name = strings.ToLower(name)
	return strings.HasPrefix(name, OwnPrefix) || strings.HasPrefix(name, "sqlite_")
}

// Shorten returns name if it fits, and otherwise its two ends and a hash of it.
func Shorten(name string) string { return freeName(name, name, func(string) bool { return false }) }

// freeName returns name if it fits and is not taken. Otherwise it adds a hash of identity, which makes
// the result independent of how many others want the name.
func freeName(name, identity string, taken func(string) bool) string {
	if len(name) <= MaxName && !taken(name) {
		return name
	}
	const head, tail = 24, 31
	if len(name) > head+1+tail {
		name = strings.ToValidUTF8(name[:head], "") + "_" + strings.ToValidUTF8(name[len(name)-tail:], "")
	}
	for seed := uint64(0); ; seed++ {
		if distinct := fmt.Sprintf("%s_%06x", name, xxh3.HashStringSeed(identity, seed)>>40); !taken(distinct) {
			return distinct
		}
	}
}

// wish is the name that something would like to have.
type wish struct {
	name string
	// identity is its exact name at the source.
	identity string
}

// compare puts first the one that gets a contested name: the one that is spelled so at the source.
func (w wish) compare(other wish) int {
	respelled := func(w wish) int {
		if w.name == w.identity {
			return 0
		}
		return 1
	}
	return cmp.Or(respelled(w)-respelled(other), strings.Compare(w.identity, other.identity))
}

// Namespace keeps apart the table names of the collections in one target. It is safe for concurrent use.
type Namespace struct {
	mu     sync.Mutex
	owners map[string]string // the collection of each table, by its name in lower case
	roots  map[string]string // the name set aside for each collection's root table
}

// NewNamespace returns an empty namespace.
func NewNamespace() *Namespace {
	return &Namespace{owners: map[string]string{}, roots: map[string]string{}}
}

// Claim records that a table belongs to a collection, and returns the one that had it first.
func (n *Namespace) Claim(table, collection string) (owner string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	table = strings.ToLower(table)
	if _, taken := n.owners[table]; !taken {
		n.owners[table] = collection
	}
	return n.owners[table]
}

// ClaimDeclared claims the names that a mapping gives to tables.
func (n *Namespace) ClaimDeclared(t mapping.Table, collection string) {
	if t.Name != "" {
		n.Claim(t.Name, collection)
	}
	for _, child := range t.Children {
		n.ClaimDeclared(child, collection)
	}
}

// Block records that a table belongs to no collection.
func (n *Namespace) Block(table string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.owners[strings.ToLower(table)] = "\x00"
}

// BlockColumn records that a table has a column of someone else's, and reports whether that is news.
func (n *Namespace) BlockColumn(table, column string) bool {
	defer n.Block(table + "\x00" + column)
	return !n.columnBlocked(table, column)
}

func (n *Namespace) columnBlocked(table, column string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.owners[strings.ToLower(table+"\x00"+column)] != ""
}

// Reserve sets aside a name for the root table of each collection.
func (n *Namespace) Reserve(collections []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	var wishes []wish
	for _, collection := range collections {
		if n.roots[collection] == "" {
			wishes = append(wishes, wish{collectionName(collection), collection})
		}
	}
	slices.SortFunc(wishes, wish.compare)
	for _, w := range wishes {
		n.roots[w.identity] = n.assign(w, w.identity, func(string) bool { return false })
	}
}

func (n *Namespace) root(collection string) string {
	n.Reserve([]string{collection})
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.roots[collection]
}

// child names a new child table of l.
func (n *Namespace) child(l *Layout, w wish) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	tables := l.Tables()
	return n.assign(w, l.Mapping.Name, func(name string) bool {
		return slices.ContainsFunc(tables, func(t *Table) bool { return strings.EqualFold(t.Name, name) })
	})
}

func (n *Namespace) assign(w wish, collection string, used func(string) bool) string {
	name := freeName(w.name, w.identity, func(name string) bool {
		owner, taken := n.owners[strings.ToLower(name)]
		return taken && owner != collection || used(name)
	})
	n.owners[strings.ToLower(name)] = collection
	return name
}
