package sqlite

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/decant/decant/internal/layout"
	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/internal/shred"
	"github.com/decant/decant/internal/sqlstore"
)

type dialect struct{}

func (dialect) Traits() sqlstore.Traits {
	return sqlstore.Traits{
		// These are PostgreSQL's, which are lower, so that both get the same tables.
		Limits:       layout.Limits{Columns: 800, KeyColumns: 32, KeyBytes: 1024, MemberBytes: 255, Infinity: true},
		ChildOptions: " WITHOUT ROWID", InProcess: true, SliceBytes: 256 << 10,
	}
}

func (dialect) Type(c sqlstore.Column) (string, shred.Storage) {
	switch c.Kind {
	case row.Int:
		return "INTEGER", shred.Storage{}
	case row.Float:
		return "REAL", shred.Storage{}
	case row.Bool:
		return "BOOLEAN", shred.Storage{}
	case row.Bytes:
		return "BLOB", shred.Storage{}
	}
	// Under any other name, such as DECIMAL or JSON, SQLite would turn text that looks like a number into one.
	return "TEXT", shred.Storage{}
}

func (dialect) Read(c sqlstore.Column) string { return sqlstore.Quote(c.Name) }

// decimalFunction is decimalText in SQL.
const decimalFunction = "decant_decimal"

// decimalText gives a number's digits exactly, which a cast does not.
func decimalText(ctx sqlite3.Context, arguments ...sqlite3.Value) {
	if number := arguments[0]; number.Type() == sqlite3.FLOAT {
		ctx.ResultText(strconv.FormatFloat(number.Float(), 'f', -1, 64))
	} else {
		ctx.ResultValue(number)
	}
}

// Reshape builds the table anew, which is SQLite's only way. It edits the table's own definition, so that columns
// which the user has added stay as they are, and then makes the indexes and triggers again.
func (tx *transaction) Reshape(ctx context.Context, r sqlstore.Reshaping) ([]string, error) {
	const interim = `"` + layout.OwnPrefix + `rebuilt"`
	objects, err := sqlstore.Texts(ctx, tx, 1, "SELECT sql FROM sqlite_schema WHERE tbl_name = ? COLLATE NOCASE AND sql IS NOT NULL ORDER BY type <> 'table'", r.Table.Name)
	if err != nil {
		return nil, err
	}
	name, definitions := sqlstore.Quote(r.Table.Name), slices.Concat(objects...)
	definition := "CREATE TABLE " + interim + strings.TrimPrefix(definitions[0], "CREATE TABLE "+name)
	var names, values []string
	for _, c := range r.Existing.Columns {
		column, value := sqlstore.Quote(c.Name), sqlstore.Quote(c.Name)
		if at := slices.IndexFunc(r.Retypings, func(r sqlstore.Retyping) bool { return r.Column.Name == c.Name }); at >= 0 {
			definition = strings.Replace(definition, column+" "+c.SQLType, column+" "+sqlstore.TypeOf(tx, r.Retypings[at].Column), 1)
			value = conversion(r.Retypings[at])
		}
		names, values = append(names, column), append(values, value)
	}
	if keys, end := strings.Index(definition, "CONSTRAINT "+sqlstore.Quote(r.Table.KeyName())), strings.LastIndexByte(definition, ')'); r.Rekey && keys >= 0 {
		definition = definition[:keys] + strings.Join(r.Table.Constraints(), ",\n  ") + "\n" + definition[end:]
	}
	return slices.Concat([]string{
		definition,
		"INSERT INTO " + interim + " (" + strings.Join(names, ", ") + ") SELECT " + strings.Join(values, ", ") + " FROM " + name,
		"DROP TABLE " + name,
		"PRAGMA legacy_alter_table = ON", // or the views on the table would stop the renaming
		"ALTER TABLE " + interim + " RENAME TO " + name,
		"PRAGMA legacy_alter_table = OFF",
	}, definitions[1:]), nil
}

func conversion(r sqlstore.Retyping) string {
	switch name := sqlstore.Quote(r.Column.Name); {
	case !r.Keep:
		return "NULL"
	case r.From == row.Float:
		return decimalFunction + "(" + name + ")"
	default:
		return name // the new column's affinity converts it
	}
}
