package rtdb

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/source"
)

const (
	// wholeRoot is the path that reads the root as one collection. No key may hold a dot.
	wholeRoot = "."
	// rootName is the name of that collection.
	rootName = "root"
	// maxCollections keeps a root whose children are records from becoming a table for each.
	maxCollections = 1000
)

var firebaseHost = regexp.MustCompile(`^[a-z0-9-]+(\.[a-z0-9-]+)*\.(firebaseio\.com|firebasedatabase\.app)$`)

// Address is a node of a live database.
type Address struct {
	// Host serves the database, whose name is its first label.
	Host string
	Path Path
}

// Name returns the name of the database.
func (a Address) Name() string {
	name, _, _ := strings.Cut(a.Host, ".")
	return name
}

// IsURL reports whether address is the https URL of a Realtime Database.
func IsURL(address string) bool {
	u, err := url.Parse(address)
	return err == nil && isFirebase(u)
}

func isFirebase(u *url.URL) bool {
	return u.Scheme == "https" && firebaseHost.MatchString(strings.ToLower(u.Host))
}

// ParseAddress reads rtdb://NAME-OR-HOST[/PATH] or the database's https URL.
func ParseAddress(address string) (Address, error) {
	// No message quotes the address, since people paste URLs that hold a secret.
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Scheme != "rtdb" && u.Scheme != "https":
		return Address{}, fault.Usage("the address is not valid: a database's name has only letters, digits and hyphens, " +
			"and %% in a path is written %%25")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return Address{}, fault.Usage("a Realtime Database address takes only a host and a path; " +
			"for credentials, set GOOGLE_APPLICATION_CREDENTIALS to a service account's key file")
	}
	host := strings.ToLower(u.Host)
	if !strings.Contains(host, ".") {
		host += ".firebaseio.com"
	}
	if !firebaseHost.MatchString(host) {
		return Address{}, fault.Usage("%q is neither a database's name nor a host under firebaseio.com or "+
			"firebasedatabase.app; for an emulator, give the name and set %s", u.Host, emulatorVariable)
	}
	path, err := ParsePath(strings.TrimSuffix(u.Path, ".json"))
	return Address{host, path}, err
}

// Path is the keys that lead from the root to a node.
type Path []string

// ParsePath reads keys with slashes between them.
func ParsePath(text string) (Path, error) {
	path := Path(strings.FieldsFunc(text, func(r rune) bool { return r == '/' }))
	if !path.whole() && slices.ContainsFunc(path, func(key string) bool { return !validKey(key) }) {
		return nil, fault.Usage("the path %q is not valid: keys hold no control character and none of . # $ [ ]", text)
	}
	return path, nil
}

func (p Path) String() string { return "/" + strings.Join(p.node(), "/") }

func (p Path) whole() bool { return len(p) == 1 && p[0] == wholeRoot }

// node returns the keys alone.
func (p Path) node() Path {
	if p.whole() {
		return nil
	}
	return p
}

func (p Path) child(key string) Path { return append(slices.Clip(p.node()), key) }

func (p Path) parent() Path { return p[:max(len(p)-1, 0)] }

// name is the name of the collection at p.
func (p Path) name() string {
	if len(p.node()) == 0 {
		return rootName
	}
	return p[len(p)-1]
}

// identity is the same for a database and its export, and for paths that give the same collections.
func (p Path) identity(database string, collections []source.Collection) source.Identity {
	id := source.Identity{Kind: "rtdb", Name: p.parent().String(), ID: database}
	for _, c := range collections {
		id.Marks = append(id.Marks, c.Name)
	}
	return id
}

func errManyCollections(example string) error {
	return fault.Usage("the root has over %d children, and each would be a table; name one of them, or write %s "+
		"to read them as the rows of one table", maxCollections, example)
}

// errNothingAt lists some of the keys that stand where the node was expected.
func errNothingAt(path Path, siblings []string) error {
	const shown = 20
	if len(siblings) == 0 {
		return fault.Usage("there is no data at %q; check the path, whose letter case matters", path)
	}
	slices.Sort(siblings)
	return fault.Usage("there is no data at %q; the keys under %q include %q", path, path.parent(), siblings[:min(len(siblings), shown)])
}
