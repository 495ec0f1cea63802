package ingitdb

import (
	"fmt"
	"slices"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/expression"
	"github.com/decant/decant/internal/firedoc"
	"github.com/decant/decant/mapping"
)

// projection chooses the fields of a record from those of a document.
type projection struct {
	columns []mapping.Column
	// programs has an entry, which may be nil, for each column.
	programs []*expression.Program
	// reads holds the fields that the columns draw on.
	reads map[string]bool
	// all keeps the fields that no column names.
	all bool
	// envelope is set for Firestore's documents, whose added fields are no part of a record.
	envelope *firedoc.Envelope
	// dropped are key fields that only the file's name holds.
	dropped []string
}

func keepsAll(t mapping.Table) bool {
	return t.NewFields == mapping.KeepFields || t.NewFields == mapping.AddFields || t.NewFields == "" && len(t.Columns) == 0
}

func newProjection(c *stored, d *Definition, functions mapping.Functions) (projection, error) {
	table := c.Mapping.Table
	p := projection{columns: table.Columns, all: keepsAll(table), reads: map[string]bool{}, programs: make([]*expression.Program, len(table.Columns))}
	if len(table.Children) > 0 || slices.ContainsFunc(table.Columns, func(c mapping.Column) bool { return c.From.Rest }) {
		return p, table.Place.Errorf("%q has child tables or $rest, which files do not; name each array as a column of the type json", c.Mapping.Name)
	}
	for i, column := range table.Columns {
		refs := []mapping.Ref{column.From}
		if column.Expr != "" {
			program, err := expression.Compile(column.Expr, functions)
			if err != nil {
				return p, fmt.Errorf("%s%w", column.Place.Prefix(), err)
			}
			p.programs[i], refs = program, program.Reads()
		}
		for _, ref := range refs {
			if len(ref.Path) > 0 {
				p.reads[ref.Path[0]] = true
			}
		}
	}
	if c.Keying.paths() {
		p.envelope = new(firedoc.NewEnvelope(d.ID))
	} else if d.Columns != nil {
		p.dropped = slices.DeleteFunc(slices.Clone(c.Keying.Fields), func(name string) bool { return d.Columns[name].Type != "" })
	}
	return p, nil
}

// fields appends the fields of a document's record, with the document's own values.
func (p projection) fields(dst []field, d document.Document) ([]field, error) {
	scope := []document.Value{d.Value()}
	for i, column := range p.columns {
		v := column.From.Lookup(scope)
		if p.programs[i] != nil {
			var err error
			if v, err = p.programs[i].Eval(scope); err != nil {
				return dst, fmt.Errorf("the column %q: %w", column.Name, err)
			}
		}
		if v.Type != document.Absent {
			dst = append(dst, field{[]byte(column.Name), v})
		}
	}
	c := d.Cursor()
	for p.all && c.Next() {
		if name, own := p.ownName(c.Name); own && !p.names(name) {
			dst = append(dst, field{name, c.Value})
		}
	}
	return dst, nil
}

// ownName returns the name that the source gave a field, and false for one that is not stored.
func (p projection) ownName(name []byte) ([]byte, bool) {
	if p.envelope == nil || len(name) == 0 || name[0] != '_' {
		return name, !slices.Contains(p.dropped, string(name))
	}
	return []byte(p.envelope.Unescape(string(name))), !p.envelope.Has(string(name))
}

// names reports whether a column has this name, or takes the whole field of this name.
func (p projection) names(name []byte) bool {
	return slices.ContainsFunc(p.columns, func(c mapping.Column) bool {
		return c.Name == string(name) || len(c.From.Path) == 1 && c.From.Path[0] == string(name)
	})
}

// ignored visits the fields of a document that its record has no part of.
func (p projection) ignored(d document.Document, key []string, visit func(name string)) {
	c := d.Cursor()
	for !p.all && c.Next() {
		name := string(c.Name)
		if _, own := p.ownName(c.Name); own && !slices.Contains(key, name) && !p.reads[name] {
			visit(document.Path{name}.String())
		}
	}
}
