package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/internal/shred"
	"github.com/decant/decant/internal/sqlstore"
)

type dialect struct {
	schema       string
	schemaExists bool
	mariaDB      bool
}

const (
	tableOptions = " ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT CHARSET = utf8mb4"
	decimalType  = "DECIMAL(65,30)"
	// single is the Native of a FLOAT.
	single = "float"
)

func (d dialect) Traits() sqlstore.Traits {
	traits := sqlstore.Traits{
		// An index takes 3,072 bytes, and counts four for each character. A row takes half a page, and
		// InnoDB refuses a table unless it has room for 41 bytes of every text column.
		Limits: layout.Limits{Columns: 800, KeyColumns: 16, KeyBytes: 255, MemberBytes: 120, RowBytes: 7500, CellBytes: 41, FixedRows: true},
		Schema: d.schema, TableOptions: tableOptions, ChildOptions: tableOptions, SliceBytes: 512 << 10,
		ManyWriters: true, ManyChanges: true, ChangesCommit: true,
	}
	if !d.schemaExists {
		traits.Setup = []string{"CREATE DATABASE IF NOT EXISTS " + sqlstore.Quote(d.schema)}
	}
	return traits
}

// exact is the collation that compares by bytes, spaces at the end included.
func (d dialect) exact() string {
	if d.mariaDB {
		return "utf8mb4_nopad_bin"
	}
	return "utf8mb4_0900_bin"
}

// JSON is text, since MySQL's own type refuses more than 100 levels, and MariaDB's more than 32.
var types = [...]string{
	row.Text: "LONGTEXT", row.Int: "BIGINT", row.Float: "DOUBLE", row.Decimal: decimalType, row.Bool: "BOOLEAN",
	row.Time: "DATETIME(6)", row.Date: "DATE", row.UUID: "CHAR(36)", row.Bytes: "LONGBLOB", row.JSON: "LONGTEXT",
}

func (d dialect) Type(c sqlstore.Column) (string, shred.Storage) {
	switch {
	case c.KeyBytes > 0 && c.Kind == row.Text:
		return fmt.Sprintf("VARCHAR(%d) COLLATE %s", c.KeyBytes, d.exact()), shred.Storage{Bounds: shred.Bounds{Chars: c.KeyBytes}}
	case c.KeyBytes > 0 && c.Kind == row.Bytes:
		return fmt.Sprintf("VARBINARY(%d)", c.KeyBytes), shred.Storage{Bounds: shred.Bounds{Bytes: c.KeyBytes}}
	case c.Kind == row.Decimal:
		return decimalType, shred.Storage{Bounds: shred.Bounds{Digits: 65, Scale: 30}}
	}
	return types[c.Kind], shred.Storage{}
}

func (dialect) Read(c sqlstore.Column) string {
	if c.Native == single {
		return sqlstore.Quote(c.Name) + " + 0e0" // or the server would show only six digits
	}
	return sqlstore.Quote(c.Name)
}

// Reshape gives statements that can be run again after a crash between them.
func (tx *transaction) Reshape(_ context.Context, r sqlstore.Reshaping) ([]string, error) {
	table := tx.table(r.Table)
	var before, changes, after []string
	if r.Rekey && r.Existing.Key != nil {
		changes = append(changes, "DROP PRIMARY KEY")
	}
	if r.Rekey && slices.Contains(r.Existing.Indexes, r.Table.UniqueName()) {
		changes = append(changes, "DROP INDEX "+sqlstore.Quote(r.Table.UniqueName()))
	}
	for _, c := range r.Table.Columns {
		name, at := sqlstore.Quote(c.Name), slices.IndexFunc(r.Retypings, func(r sqlstore.Retyping) bool { return r.Column.Name == c.Name })
		switch {
		case at < 0 && (!r.Rekey || c.KeyBytes == 0 && !slices.Contains(r.Existing.Key, c.Name)):
			continue
		case at >= 0 && !r.Retypings[at].Keep && c.KeyBytes == 0:
			before = append(before, "UPDATE "+table+" SET "+name+" = NULL")
		case at >= 0 && r.Retypings[at].From == row.Time:
			after = append(after, fmt.Sprintf("UPDATE %s SET %[2]s = CONCAT(REPLACE(%[2]s, ' ', 'T'), 'Z') WHERE %[2]s NOT LIKE '%%Z'", table, name))
		}
		change := "MODIFY " + name + " " + sqlstore.TypeOf(tx, c)
		if c.KeyBytes > 0 {
			change += " NOT NULL"
		}
		changes = append(changes, change)
	}
	if r.Rekey {
		changes = append(changes, "ADD "+strings.Join(r.Table.Constraints(), ", ADD "))
	}
	return slices.Concat(before, []string{"ALTER TABLE " + table + " " + strings.Join(changes, ", ")}, after), nil
}
