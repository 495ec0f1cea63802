package layout

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target"
)

// Planner makes and extends the layouts of one target.
type Planner struct {
	Limits Limits
	Names  *Namespace
}

// Plan returns the layout for a spec and its sample. Where the spec's mapping leaves room, it keeps what was
// inferred for previous, which may be nil.
func (p Planner) Plan(spec target.Spec, previous *Layout) (l *Layout, err error) {
	l = &Layout{Mapping: spec.Mapping}
	l.Mapping.Name = spec.Name
	locator := keyColumns(l, spec, previous)
	root := spec.Mapping.Table
	if root.Name == "" && previous != nil && previous.Mapping.Table.Name == "" {
		root.Name = previous.Root.Name
	} else if root.Name == "" {
		root.Name = p.Names.root(spec.Name)
	}
	if l.Root, err = p.declare(l, root, locator, mapping.IgnoreFields); err != nil {
		return nil, err
	}
	if err := p.claimNames(l); err != nil {
		return nil, err
	}
	if previous != nil {
		carry(l, previous, spec.Sample)
	}
	p.Extend(l, spec.Sample)
	return l, nil
}

func keyFields(spec target.Spec) []string {
	if spec.Key == nil {
		return []string{document.IDField}
	}
	return spec.Key
}

// CheckKey refuses a spec whose documents are keyed by other fields than those of l.
func (l *Layout) CheckKey(spec target.Spec) error {
	if slices.Equal(keyFields(spec), l.KeyFields()) {
		return nil
	}
	return fault.Usage("%s is stored by the key (%s) but now has the key (%s); mirror it into another target",
		spec.Name, strings.Join(l.KeyFields(), ", "), strings.Join(keyFields(spec), ", "))
}

// keyColumns sets the key of l and returns its columns in the root table.
func keyColumns(l *Layout, spec target.Spec, previous *Layout) []Column {
	fields := keyFields(spec)
	columns := make([]Column, len(fields))
	for i, field := range fields {
		part := KeyPart{Field: field, Usual: usualKeyType(spec.Sample.Field(field))}
		c := Column{Role: DocKey, Inferred: true}
		c.From.Path = document.Path{field}
		c.Name, c.Type = Shorten(columnName(c.From.Path)), cmp.Or(part.Usual, mapping.Text)
		if previous != nil && previous.Key[i].Usual != "" {
			part, c.Type = previous.Key[i], previous.Root.Columns[i].Type
		}
		if at := slices.IndexFunc(spec.Mapping.Table.Columns, func(d mapping.Column) bool { return holdsKey(d, c, part) }); at >= 0 {
			widened := c.Type == mapping.Text && part.Usual != ""
			c.Column, c.Inferred = spec.Mapping.Table.Columns[at], false
			if c.Type != mapping.Text && part.Usual == "" {
				part.Usual = c.Type
			} else if widened {
				c.Type = mapping.Text
			}
		}
		l.Key, columns[i] = append(l.Key, part), c
	}
	return columns
}

// holdsKey reports whether a declared column can stand in for the key's own.
func holdsKey(declared mapping.Column, own Column, part KeyPart) bool {
	if declared.Expr != "" || declared.Array != "" || declared.From.String() != own.From.String() {
		return false
	}
	return declared.Type == mapping.Text || declared.Type == part.Usual || strings.EqualFold(declared.Name, own.Name) ||
		part.Usual == "" && slices.Contains(keyTypes, declared.Type)
}

func (p Planner) declare(l *Layout, m mapping.Table, locator []Column, inherited mapping.NewFields) (*Table, error) {
	inherited = cmp.Or(m.NewFields, inherited)
	t := &Table{Name: m.Name, From: m.From, Where: m.Where, NewFields: inherited, Columns: locator, Place: m.Place}
	if m.NewFields == "" && len(m.Columns) == 0 {
		t.NewFields = mapping.AddFields
	}
	root := len(locator) == len(l.Key)
	for _, c := range m.Columns {
		if at := t.Find(c.Name); root && at >= 0 && at < len(locator) && !locator[at].Inferred && locator[at].From.String() == c.From.String() {
			continue
		}
		if c.Array == mapping.Native && !p.Limits.Arrays {
			c.Type, c.Array, c.SQLType = mapping.JSON, "", ""
		}
		t.Columns = append(t.Columns, Column{Column: c})
	}
	if root && l.Mapping.Deletes == mapping.MarkDeleted {
		t.Columns = append(t.Columns, ownColumn(DeletedAtColumn, mapping.Timestamp, DeletedAt))
	}
	t.Columns = append(t.Columns, ownColumn(ExtraColumn, mapping.JSON, Extra))
	t.dropRedundantKey()
	if l.Mapping.Bare {
		t.strip()
	}
	if err := p.check(t); err != nil {
		return nil, err
	}
	for _, m := range m.Children {
		child, err := p.declare(l, m, t.childLocator(l, m.From), inherited)
		if err != nil {
			return nil, err
		}
		t.Children = append(t.Children, child)
	}
	return t, nil
}

func ownColumn(name string, t mapping.Type, role Role) Column {
	return Column{Column: mapping.Column{Name: name, Type: t}, Role: role, Inferred: true}
}

// dropRedundantKey forgets a chosen key that is the one that the table has anyway.
func (t *Table) dropRedundantKey() {
	if own := t.OwnKey(); slices.Equal(own, t.Positions(Column.Locates)) {
		for _, i := range own {
			t.Columns[i].Key = false
		}
	}
}

// strip moves decant's own columns to a side table, if the declared ones can identify a row.
func (t *Table) strip() {
	unnamed := t.Positions(func(c Column) bool { return c.Locates() && c.Inferred })
	if len(unnamed) > 0 && len(t.OwnKey()) == 0 {
		return
	}
	for i, c := range t.Columns {
		t.Columns[i].Side = c.Role == Extra || c.Locates() && c.Inferred
	}
}

// childLocator returns the first columns of a child table that is filled from a path.
func (t *Table) childLocator(l *Layout, from document.Path) []Column {
	var columns []Column
	counts := map[Role]int{}
	add := func(role Role) {
		c := ownColumn("_index", mapping.Bigint, role)
		if role == Member {
			c.Name, c.Type = "_key", mapping.Text
		}
		if counts[role]++; counts[role] > 1 {
			c.Name += "_" + strconv.Itoa(counts[role])
		}
		columns = append(columns, c)
	}
	for i, part := range l.Key {
		columns = append(columns, ownColumn(Shorten("_doc_"+snake(part.Field)), t.Columns[i].Type, DocKey))
	}
	for _, c := range t.Columns[len(l.Key):t.Locator()] {
		add(c.Role)
	}
	if (&Table{From: from}).Members() {
		add(Member)
	} else {
		add(Index)
	}
	return columns
}

func (p Planner) check(t *Table) error {
	switch at := t.Place; {
	case len(t.Name) > MaxName:
		return at.Errorf("the table name %q is longer than %d bytes; shorten it", t.Name, MaxName)
	case reservedTable(t.Name):
		return at.Errorf("the table name %q starts like the tables of decant or SQLite; choose another", t.Name)
	case p.room(t) < 0 || len(t.Columns) > p.Limits.Columns:
		return at.Errorf("table %s has more columns than this database can hold; map fewer, and keep the rest with new_fields: keep", t.Name)
	case !p.indexable(t.Columns[:t.Locator()]):
		return at.Errorf("table %s is nested more deeply than this database can index; map it as a json column", t.Name)
	}
	for i, c := range t.Columns {
		switch at := cmp.Or(c.Place, t.Columns[t.Find(c.Name)].Place, t.Place); {
		case t.Find(c.Name) != i:
			return at.Errorf("table %s already has a column %s; choose another name", t.Name, c.Name)
		case len(c.Name) > MaxName:
			return at.Errorf("the column name %q is longer than %d bytes; shorten it", c.Name, MaxName)
		case slices.Contains(systemColumns, c.Name):
			return at.Errorf("PostgreSQL keeps the column name %s for itself; choose another", c.Name)
		case c.Key && (c.Type == mapping.JSON && c.SQLType == "" || c.Array == mapping.Native):
			return at.Errorf("column %s cannot be part of a key: it holds JSON or an array", c.Name)
		case c.Role == DocKey && !slices.Contains(keyTypes, c.Type):
			return at.Errorf("column %s holds the document's key, which cannot be a %s; make it text, or give it another name", c.Name, c.Type)
		}
	}
	return nil
}

func (p Planner) claimNames(l *Layout) error {
	seen := map[string]bool{}
	for _, t := range l.Tables() {
		if owner := p.Names.Claim(t.Name, l.Mapping.Name); owner != l.Mapping.Name {
			return t.Place.Errorf("table %s already holds the collection %q; give %q another table", t.Name, owner, l.Mapping.Name)
		}
		if seen[strings.ToLower(t.Name)] {
			return t.Place.Errorf("two tables are called %s; rename one", t.Name)
		}
		seen[strings.ToLower(t.Name)] = true
	}
	return nil
}

// maxMemberLevels is how many member names an index can hold beside a document's key.
const maxMemberLevels = 4

func (p Planner) indexable(locator []Column) bool {
	members := (&Table{Columns: locator}).Positions(func(c Column) bool { return c.Role == Member })
	return len(locator) <= p.Limits.KeyColumns && len(members) <= maxMemberLevels
}

// room returns the bytes that are left in the rows of t for more columns.
func (p Planner) room(t *Table) int {
	if !p.Limits.FixedRows {
		return 1 << 30
	}
	left := p.Limits.RowBytes
	for _, c := range t.Columns {
		left -= p.Limits.Cost(c)
	}
	return left
}

// Cost returns the most that a value of c takes in a row.
func (l Limits) Cost(c Column) int {
	if c.Array == "" && slices.Contains([]mapping.Type{mapping.Bigint, mapping.Double, mapping.Timestamp, mapping.Date, mapping.Boolean}, c.Type) {
		return 8
	}
	return l.CellBytes
}
