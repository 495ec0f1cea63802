package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/internal/testserver"
)

// standaloneMongo has no change stream, so every sync of it is a scan.
var standaloneMongo = testserver.Shared(func(t testserver.TB) *testserver.Mongo {
	return testserver.StartMongo(t, testserver.MongoOptions{})
})

// versions makes a source whose collection c can be given new contents. Each call returns its address.
var versions = map[string]func(t *testing.T) func([]bson.Raw) string{
	"file": func(t *testing.T) func([]bson.Raw) string {
		return func(documents []bson.Raw) string { return dumpFile(t, "c", documents) }
	},
	"standalone":  func(t *testing.T) func([]bson.Raw) string { return refilled(t, standaloneMongo(t)) },
	"replica set": func(t *testing.T) func([]bson.Raw) string { return refilled(t, testserver.SharedMongo(t)) },
}

// refilled writes only the documents that differ, as an application would.
func refilled(t *testing.T, server *testserver.Mongo) func([]bson.Raw) string {
	db, address := server.Database(t)
	var old []bson.Raw
	without := func(list, others []bson.Raw) []bson.Raw {
		return slices.DeleteFunc(slices.Clone(list), func(d bson.Raw) bool {
			return slices.ContainsFunc(others, func(other bson.Raw) bool { return slices.Equal(d, other) })
		})
	}
	return func(documents []bson.Raw) string {
		for _, d := range without(old, documents) {
			_, err := db.Collection("c").DeleteOne(t.Context(), bson.M{"_id": d.Lookup("_id")})
			must(t, err)
		}
		insert(t, db, "c", without(documents, old))
		old = documents
		return address
	}
}

// watch records in the table written the ids of the rows that are inserted, updated or deleted in c.
func (m mirror) watch() {
	m.Exec(m.t, `CREATE TABLE written (id text)`)
	for event, row := range map[string]string{"INSERT": "NEW", "UPDATE": "NEW", "DELETE": "OLD"} {
		action := fmt.Sprintf("BEGIN INSERT INTO written VALUES (%s._id); END", row)
		if m.Dialect == testserver.PostgreSQL {
			m.Exec(m.t, fmt.Sprintf(`CREATE FUNCTION on_%s() RETURNS trigger LANGUAGE plpgsql AS
				'BEGIN INSERT INTO public.written VALUES (%s._id); RETURN NULL; END'`, event, row))
			action = fmt.Sprintf("EXECUTE FUNCTION on_%s()", event)
		}
		m.Exec(m.t, fmt.Sprintf("CREATE TRIGGER on_%s AFTER %[1]s ON c FOR EACH ROW %s", event, action))
	}
}

func TestResyncWritesOnlyDifferences(t *testing.T) {
	t.Parallel()
	first := generate(t, 100, func(i int) string { return fmt.Sprintf(`{"_id": %d, "n": %[1]d, "lines": [1, 2, 3]}`, i) })
	second := append(parse(t, `{"_id": 0, "n": -1, "lines": [1]}`, `{"_id": 100, "n": 100, "late": "x", "more": [true]}`), first[2:]...)
	for name, newSource := range versions {
		t.Run(name, func(t *testing.T) {
			eachTarget(t, func(t *testing.T, m mirror) {
				version := newSource(t)
				address := version(first)
				m.sync(address)
				m.watch()
				m.Exec(t, `CREATE VIEW extremes AS SELECT _id, n FROM c WHERE n NOT BETWEEN 0 AND 99`, `CREATE INDEX by_n ON c (n)`)
				if m.Dialect == testserver.PostgreSQL {
					m.Exec(t, `GRANT SELECT ON c TO pg_monitor`)
					defer m.want(`SELECT has_table_privilege('pg_monitor', 'c', 'SELECT')`, "true")
				}
				equal(t, "rows touched with nothing changed", touched(m.sync(address)), 0)
				m.want(`SELECT id FROM written`)

				m.sync(version(second))
				m.holds("c", second)
				m.want(`SELECT DISTINCT id FROM written`, "0", "1", "100")
				m.want(`SELECT * FROM extremes`, "0|-1", "100|100")
				equal(t, "the index is there", slices.Contains(m.query(fmt.Sprintf(m.dialect().indexes, "c")), "by_n"), true)
			})
		})
	}
}

func TestWideningKeepsViews(t *testing.T) {
	t.Parallel()
	second := parse(t, `{"_id": 1, "price": 10, "weight": 1}`, `{"_id": 2, "price": 10.5, "weight": 1.5}`)
	eachTarget(t, func(t *testing.T, m mirror) {
		m.sync(dumpFile(t, "c", second[:1]))
		m.Exec(t, `CREATE VIEW prices AS SELECT price FROM c`, `CREATE INDEX by_weight ON c (weight)`)
		printed := m.run(complete, dumpFile(t, "c", second))
		m.holds("c", second)
		m.want(`SELECT weight FROM c`, "1", "1.5")
		if m.Dialect == testserver.PostgreSQL {
			printed.says(t, "prices")
			m.want(`SELECT price FROM prices`, "10", "NULL")
		} else {
			m.want(`SELECT price FROM prices`, "10", "10.5")
		}
		equal(t, "the index is there", slices.Contains(m.query(fmt.Sprintf(m.dialect().indexes, "c")), "by_weight"), true)
	})
}

func TestInferredMappingGivesTheSameTables(t *testing.T) {
	t.Parallel()
	documents := append(orders(t, 30), parse(t, `{"_id": {"$oid": "ffffffffffffffffffffffff"}, "a.b": 1, "a": {"b": "x"}, "grid": [[1, 2], null], "yes": null}`)...)
	source, mapping := dumpFile(t, "c", documents), filepath.Join(t.TempDir(), "decant.yaml")
	command(t, complete, "infer", source, "-o", mapping).says(t, "31")
	eachTarget(t, func(t *testing.T, m mirror) {
		m.sync(source)
		mapped := m.another(t)
		mapped.sync(source, "--map", mapping)
		equal(t, "tables", mapped.snapshot(), m.snapshot())
		equal(t, "rows touched by turning to the mapping", touched(m.sync(source, "--map", mapping)), 0)
	})
}

func TestOwnColumnIsLeftAlone(t *testing.T) {
	t.Parallel()
	second := parse(t, `{"_id": 1, "n": 1}`, `{"_id": 2, "note": "from the source"}`)
	for name, newSource := range versions {
		t.Run(name, func(t *testing.T) {
			eachTarget(t, func(t *testing.T, m mirror) {
				version := newSource(t)
				m.sync(version(parse(t, `{"_id": 1, "n": 0}`)))
				m.Exec(t, `ALTER TABLE c ADD COLUMN note text`, `UPDATE c SET note = 'by hand'`)
				m.sync(version(second))
				m.want(`SELECT _id, note FROM c`, "1|by hand", "2|NULL")
				m.holds("c", second)
			})
		})
	}
}

func TestDroppedTableAndColumnComeBack(t *testing.T) {
	t.Parallel()
	documents := orders(t, 5)
	_, address := seed(t, "c", documents)
	eachTarget(t, func(t *testing.T, m mirror) {
		m.sync(address)
		for _, damage := range []string{`DROP TABLE c__tags`, `ALTER TABLE c DROP COLUMN placed_at`, `DROP TABLE c`} {
			m.Exec(t, damage)
			m.sync(address)
			m.holds("c", documents)
		}
	})
}
