package mysql

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/internal/shred"
	"github.com/decant/decant/internal/sqlstore"
	"github.com/decant/decant/mapping"
)

const ofTable = " WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?"

func (tx *transaction) Inspect(ctx context.Context, names []string) (sqlstore.Catalog, error) {
	catalog := sqlstore.Catalog{}
	for _, name := range names {
		found, err := sqlstore.Texts(ctx, tx, 2, "SELECT TABLE_TYPE, ENGINE FROM information_schema.TABLES"+ofTable, tx.schema, name)
		switch {
		case err != nil:
			return nil, err
		case found == nil:
		case found[0][0] == "VIEW" || found[0][0] == "SEQUENCE":
			catalog[name] = &sqlstore.Existing{Other: strings.ToLower(found[0][0])}
		case found[0][1] != "InnoDB":
			return nil, fault.Usage("table %s uses the engine %s, and decant needs transactions; convert it to InnoDB", name, found[0][1])
		default:
			if catalog[name], err = tx.inspectTable(ctx, name); err != nil {
				return nil, err
			}
		}
	}
	return catalog, nil
}

func (tx *transaction) inspectTable(ctx context.Context, name string) (*sqlstore.Existing, error) {
	e := new(sqlstore.Existing)
	columns, err := sqlstore.Texts(ctx, tx, 9, `SELECT COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, COLLATION_NAME, CHARACTER_MAXIMUM_LENGTH, CHARACTER_OCTET_LENGTH,
		NUMERIC_PRECISION, NUMERIC_SCALE, DATETIME_PRECISION FROM information_schema.COLUMNS`+ofTable+" ORDER BY ORDINAL_POSITION", tx.schema, name)
	if err != nil {
		return nil, err
	}
	for _, c := range columns {
		e.Columns = append(e.Columns, catalogColumn{c[0], c[1], c[2], c[3], number(c[4]), number(c[5]), number(c[6]), number(c[7]), number(c[8])}.describe())
	}
	parts, err := sqlstore.Texts(ctx, tx, 3, "SELECT INDEX_NAME, SEQ_IN_INDEX, COLUMN_NAME FROM information_schema.STATISTICS"+ofTable+
		" AND NON_UNIQUE = 0 ORDER BY INDEX_NAME, SEQ_IN_INDEX", tx.schema, name)
	for _, part := range parts {
		if part[1] == "1" {
			e.Indexes, e.Uniques = append(e.Indexes, part[0]), append(e.Uniques, nil)
		}
		last := &e.Uniques[len(e.Uniques)-1]
		if *last = append(*last, part[2]); part[0] == "PRIMARY" {
			e.Key = *last
		}
	}
	return e, err
}

type catalogColumn struct {
	name, base, full, collation           string
	chars, bytes, digits, scale, fraction int
}

func (c catalogColumn) describe() sqlstore.ExistingColumn {
	column := sqlstore.ExistingColumn{Name: c.name, Definition: c.full, Native: c.base, Storage: shred.Storage{SQLType: c.full}}
	if c.collation != "" {
		column.Definition += " COLLATE " + c.collation
	}
	column.Holds, column.Bounds = c.holds()
	return column
}

var integerBits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}

func (c catalogColumn) holds() ([]mapping.Type, shred.Bounds) {
	one := func(t mapping.Type) []mapping.Type { return []mapping.Type{t} }
	switch step := int64(math.Pow10(6 - c.fraction)); c.base {
	case "tinyint", "smallint", "mediumint", "int", "bigint":
		return []mapping.Type{mapping.Bigint, mapping.Boolean}, c.integerBounds()
	case "decimal":
		return one(mapping.Decimal), shred.Bounds{Digits: c.digits, Scale: c.scale}
	case single, "double":
		if strings.Contains(c.full, ",") { // it would round
			return nil, shred.Bounds{}
		}
		return one(mapping.Double), shred.Bounds{Single: c.base == single}
	case "date":
		return one(mapping.Date), shred.Bounds{}
	case "datetime":
		return one(mapping.Timestamp), shred.Bounds{Step: step}
	case "timestamp":
		return one(mapping.Timestamp), shred.Bounds{Step: step, Min: 1e6, Max: math.MaxInt32 * 1e6}
	case "json":
		return one(mapping.JSON), shred.Bounds{}
	case "uuid":
		return one(mapping.UUID), shred.Bounds{}
	case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob":
		return one(mapping.Bytes), shred.Bounds{Bytes: c.bytes, Exact: c.base == "binary"}
	}
	return c.holdsText()
}

func (c catalogColumn) integerBounds() shred.Bounds {
	highest := int64(math.MaxInt64) >> (64 - integerBits[c.base])
	if strings.Contains(c.full, "unsigned") {
		return shred.Bounds{Max: max(highest, highest<<1|1)}
	}
	return shred.Bounds{Min: -highest - 1, Max: highest}
}

func (c catalogColumn) holdsText() ([]mapping.Type, shred.Bounds) {
	if c.collation == "" {
		return nil, shred.Bounds{}
	}
	holds := []mapping.Type{mapping.Text, mapping.JSON}
	if c.chars >= 36 {
		holds = append(holds, mapping.UUID)
	}
	if c.base == "longtext" {
		return holds, shred.Bounds{}
	}
	bounds := shred.Bounds{Chars: c.chars, Trimmed: c.base == "char"}
	if strings.HasSuffix(c.base, "text") {
		bounds.Bytes = c.bytes
	}
	return holds, bounds
}

// Obstacles finds the views that would break, which MySQL does not. The server quotes every name in their definitions.
func (tx *transaction) Obstacles(ctx context.Context, change sqlstore.Change) ([]string, error) {
	if r := change.Retyping; r != nil {
		if !r.Keep || r.From != row.Float {
			return nil, nil
		}
		return tx.tooPrecise(ctx, change)
	}
	quote := func(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
	column := "."
	if change.Column != "" {
		column += quote(change.Column)
	}
	views, err := sqlstore.Texts(ctx, tx, 1, "SELECT CONCAT('view ', TABLE_NAME) FROM information_schema.VIEWS WHERE LOCATE(?, VIEW_DEFINITION) AND LOCATE(?, VIEW_DEFINITION)",
		quote(tx.schema)+"."+quote(change.Table), column)
	return slices.Concat(views...), err
}

// tooPrecise finds out whether a column of doubles has one that a decimal would round.
func (tx *transaction) tooPrecise(ctx context.Context, change sqlstore.Change) ([]string, error) {
	found, err := sqlstore.Texts(ctx, tx, 1, fmt.Sprintf("SELECT 'a value in it that %[3]s cannot hold' FROM %[1]s WHERE CAST(%[2]s AS %[3]s) + 0e0 <> %[2]s OR ABS(%[2]s) >= 1e35 LIMIT 1",
		tx.Traits().Table(change.Table), sqlstore.Quote(change.Column), decimalType))
	return slices.Concat(found...), err
}
