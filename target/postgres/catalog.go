package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/internal/shred"
	"github.com/decant/decant/internal/sqlstore"
	"github.com/decant/decant/mapping"
)

// Subqueries instead of joins keep these queries quick to plan, and to the catalog's indexes.
const (
	inspectQuery = `SELECT c.relname::text, c.relkind::text, coalesce((
		SELECT json_agg(json_build_object(
			'Name', a.attname, 'Type', format_type(a.atttypid, a.atttypmod), 'Base', format_type(a.atttypid, -1), 'Modifier', a.atttypmod,
			'Collation', CASE WHEN a.attcollation NOT IN (0, 100) THEN (SELECT collnamespace::regnamespace || '.' || quote_ident(collname) FROM pg_collation WHERE oid = a.attcollation) END
		) ORDER BY a.attnum) FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped), '[]'), coalesce((
		SELECT json_agg(json_build_object('Primary', i.indisprimary, 'Name', (SELECT relname FROM pg_class WHERE oid = i.indexrelid), 'Columns', ARRAY(
			SELECT (SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = k) FROM unnest(i.indkey[0:i.indnkeyatts - 1]) k
		))) FROM pg_index i WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND i.indimmediate AND i.indpred IS NULL AND i.indexprs IS NULL), '[]')
	FROM pg_class c WHERE c.relname = ANY($1::text[]::name[]) AND c.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $2::text)`

	// A change of type keeps indexes and constraints, but not what holds a query. Losing a column loses its indexes too.
	obstaclesQuery = `SELECT DISTINCT coalesce(
		(SELECT pg_describe_object('pg_class'::regclass, r.ev_class, 0) FROM pg_rewrite r WHERE d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid),
		pg_describe_object(d.classid, d.objid, d.objsubid))
	FROM pg_depend d
	WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = to_regclass($1) AND d.deptype = 'n'
		AND ($2 = '' OR d.refobjsubid = (SELECT attnum FROM pg_attribute WHERE attrelid = d.refobjid AND attname = $2))
		AND NOT EXISTS (SELECT FROM pg_constraint k WHERE d.classid = 'pg_constraint'::regclass AND k.oid = d.objid AND k.conrelid = d.refobjid)
	ORDER BY 1`
)

type catalogColumn struct {
	Name, Type, Base, Collation string
	Modifier                    int
}

type catalogIndex struct {
	Name    string
	Primary bool
	Columns []string
}

var otherKinds = map[string]string{"v": "view", "m": "materialized view", "i": "index", "I": "index", "S": "sequence", "f": "foreign table", "c": "type"}

func (tx *transaction) Inspect(ctx context.Context, names []string) (sqlstore.Catalog, error) {
	var wanted row.Buffer
	for _, name := range names {
		wanted.Add(row.Of([]byte(name)))
	}
	catalog, texts := sqlstore.Catalog{}, make([]sqlstore.Column, 4)
	return catalog, tx.send(ctx, inspectQuery, [][]byte{transpose(texts[:1], &wanted).arrays[0], []byte(tx.schema)}, nil, visitRows(texts, func(r row.Row) error {
		var columns []catalogColumn
		var indexes []catalogIndex
		e := &sqlstore.Existing{Other: otherKinds[string(r.Cell(1))]}
		err := errors.Join(json.Unmarshal(r.Cell(2), &columns), json.Unmarshal(r.Cell(3), &indexes))
		for _, c := range columns {
			e.Columns = append(e.Columns, c.describe())
		}
		for _, index := range indexes {
			if e.Uniques = append(e.Uniques, index.Columns); index.Primary {
				e.Key, e.Indexes = index.Columns, []string{index.Name}
			}
		}
		catalog[string(r.Cell(0))] = e
		return err
	}))
}

func (tx *transaction) Obstacles(ctx context.Context, change sqlstore.Change) ([]string, error) {
	if change.Renaming {
		return nil, nil
	}
	names, err := sqlstore.Texts(ctx, tx, 1, obstaclesQuery, tx.Traits().Table(change.Table), change.Column)
	return slices.Concat(names...), err
}

func (c catalogColumn) describe() sqlstore.ExistingColumn {
	base, array := strings.CutSuffix(c.Base, "[]")
	t, bounds := holds(base, c.Modifier)
	column := sqlstore.ExistingColumn{
		Name: c.Name, Native: base, Definition: c.Type,
		Storage: shred.Storage{SQLType: c.Type, Holds: []mapping.Type{t}, Array: array, Bounds: bounds},
	}
	if c.Collation != "" {
		column.Definition += " COLLATE " + c.Collation
	}
	return column
}

var plainTypes = map[string]mapping.Type{
	"bigint": mapping.Bigint, "double precision": mapping.Double, "boolean": mapping.Boolean, "date": mapping.Date,
	"uuid": mapping.UUID, "bytea": mapping.Bytes, "jsonb": mapping.JSON, "json": mapping.JSON,
}

// holds says what a type holds. The modifier is -1 or PostgreSQL's encoding of a length or precision.
func holds(base string, modifier int) (mapping.Type, shred.Bounds) {
	size := max(modifier-4, 0)
	switch base {
	case "smallint":
		return mapping.Bigint, shred.Bounds{Min: math.MinInt16, Max: math.MaxInt16}
	case "integer":
		return mapping.Bigint, shred.Bounds{Min: math.MinInt32, Max: math.MaxInt32}
	case "real":
		return mapping.Double, shred.Bounds{Single: true}
	case "numeric":
		return mapping.Decimal, shred.Bounds{Digits: size >> 16, Scale: int(int16(size<<5) >> 5)}
	case "character varying", "bpchar":
		return mapping.Text, shred.Bounds{Chars: size, Trimmed: base == "bpchar"}
	case "timestamp with time zone", localTime.name:
		if modifier < 0 {
			return mapping.Timestamp, shred.Bounds{}
		}
		return mapping.Timestamp, shred.Bounds{Step: int64(math.Pow10(6 - modifier))}
	}
	// Enums and other types are read from text.
	return cmp.Or(plainTypes[base], mapping.Text), shred.Bounds{}
}
