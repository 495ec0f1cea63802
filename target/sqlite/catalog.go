package sqlite

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/decant/decant/internal/shred"
	"github.com/decant/decant/internal/sqlstore"
	"github.com/decant/decant/mapping"
)

func (tx *transaction) Inspect(ctx context.Context, names []string) (sqlstore.Catalog, error) {
	catalog := sqlstore.Catalog{}
	for _, name := range names {
		e, err := tx.inspect(ctx, name)
		if err != nil {
			return nil, err
		}
		if e != nil {
			catalog[name] = e
		}
	}
	return catalog, nil
}

// inspect asks by name, since a scan of the schema for each of thousands of tables would take long.
func (tx *transaction) inspect(ctx context.Context, name string) (*sqlstore.Existing, error) {
	columns, err := sqlstore.Texts(ctx, tx, 3, "SELECT name, type, pk FROM pragma_table_info(?, 'main')", name)
	if err != nil {
		return nil, err
	}
	if columns != nil {
		return tx.inspectTable(ctx, name, columns)
	}
	if index, err := sqlstore.Texts(ctx, tx, 1, "SELECT 1 FROM pragma_index_info(?)", name); index == nil {
		return nil, err
	}
	return &sqlstore.Existing{Other: "index"}, nil
}

func (tx *transaction) inspectTable(ctx context.Context, name string, columns [][]string) (*sqlstore.Existing, error) {
	e := new(sqlstore.Existing)
	for _, c := range columns {
		_, collation, _, _, _, err := tx.TableColumnMetadata("main", name, c[0])
		if errors.Is(err, sqlite3.ERROR) { // only a table has this
			return &sqlstore.Existing{Other: "view"}, nil
		} else if err != nil {
			return nil, err
		}
		storage := shred.Storage{SQLType: c[1], Holds: holds(c[1])}
		e.Columns = append(e.Columns, sqlstore.ExistingColumn{Name: c[0], Storage: storage, Definition: c[1] + " COLLATE " + sqlstore.Quote(collation)})
		if c[2] != "0" {
			e.Key = append(e.Key, c[0])
		}
	}
	indexes, err := sqlstore.Texts(ctx, tx, 1, `SELECT group_concat(coalesce(c.name, ''), char(0)) FROM pragma_index_list(?) i, pragma_index_info(i.name) c
		WHERE i."unique" AND NOT i.partial GROUP BY i.name`, name)
	for _, index := range indexes {
		e.Uniques = append(e.Uniques, strings.Split(index[0], "\x00"))
	}
	if e.Key != nil {
		e.Uniques = append(e.Uniques, e.Key) // an INTEGER key has no index
	}
	return e, err
}

// holds lists the types that the affinity of a declared type leaves unchanged.
func holds(declared string) []mapping.Type {
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(strings.ToUpper(declared), part) })
	}
	// These never look like numbers.
	always := []mapping.Type{mapping.Timestamp, mapping.Date, mapping.UUID, mapping.Bytes}
	switch {
	case has("INT"):
		return append([]mapping.Type{mapping.Bigint, mapping.Boolean}, always...)
	case has("CHAR", "CLOB", "TEXT"):
		return append([]mapping.Type{mapping.Text, mapping.Decimal, mapping.JSON}, always...)
	case has("BLOB"):
		return append([]mapping.Type{mapping.Text, mapping.Decimal, mapping.JSON, mapping.Bigint, mapping.Double, mapping.Boolean}, always...)
	case has("REAL", "FLOA", "DOUB"): //nolint:misspell // SQLite looks for just these letters
		return append([]mapping.Type{mapping.Double}, always...)
	}
	return append([]mapping.Type{mapping.Double, mapping.Bigint, mapping.Boolean, mapping.JSON}, always...)
}

// Obstacles finds what reads a table or column that is to be dropped. A rebuilt table keeps all that is on it.
func (tx *transaction) Obstacles(ctx context.Context, change sqlstore.Change) ([]string, error) {
	if !change.Loss() {
		return nil, nil
	}
	indexes, err := sqlstore.Texts(ctx, tx, 1, `SELECT 'index ' || i.name FROM pragma_index_list(?) i, pragma_index_info(i.name) c
		WHERE i.origin = 'c' AND c.name = ? COLLATE NOCASE`, change.Table, change.Column)
	if err != nil {
		return nil, err
	}
	views, err := sqlstore.Texts(ctx, tx, 1, "SELECT name FROM sqlite_schema WHERE type = 'view'")
	obstacles := slices.Concat(indexes...)
	for _, view := range slices.Concat(views...) {
		if tx.reads(view, change) {
			obstacles = append(obstacles, "view "+view)
		}
	}
	return obstacles, err
}

// reads asks SQLite's compiler whether a view uses what is to be changed. A view that is already broken does not.
func (tx *transaction) reads(view string, change sqlstore.Change) (reads bool) {
	_ = tx.SetAuthorizer(func(action sqlite3.AuthorizerActionCode, table, column, _, _ string) sqlite3.AuthorizerReturnCode {
		reads = reads || action == sqlite3.AUTH_READ && strings.EqualFold(table, change.Table) && (change.Column == "" || strings.EqualFold(column, change.Column))
		return sqlite3.AUTH_OK
	})
	defer func() { _ = tx.SetAuthorizer(nil) }()
	stmt, _, err := tx.Prepare("SELECT * FROM " + sqlstore.Quote(view))
	return err == nil && stmt.Close() == nil && reads
}
