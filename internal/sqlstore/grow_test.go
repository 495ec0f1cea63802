package sqlstore_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decant/decant/internal/testserver"
)

func written(m *mirror, documents ...string) (rows int64) {
	m.Helper()
	for _, table := range m.sync(documents...).Collections[0].Tables {
		rows += table.Rows
	}
	return rows
}

func TestWideningChangesNoStoredValue(t *testing.T) {
	on(t, func(m *mirror) {
		documents := []string{`{"_id":1,"a":3,"b":0.30000000000000004,"c":9007199254740993}`}
		m.sync(documents...)
		documents = append(documents, `{"_id":2,"a":10.5,"b":{"$numberDecimal":"1.10"},"c":0.5}`)
		require.EqualValues(m, 1, written(m, documents...))
		m.want("SELECT _id FROM c WHERE _extra IS NULL AND a > 2 AND b IS NOT NULL AND c IS NOT NULL", "1", "2")
	})
}

func TestKeysWidenToText(t *testing.T) {
	for key, text := range map[string]string{
		`7`: "7", `{"$date":"2024-05-01T10:00:00.123Z"}`: "2024-05-01T10:00:00.123000Z",
		`{"$uuid":"00112233-4455-6677-8899-aabbccddee20"}`: "00112233-4455-6677-8899-aabbccddee20",
	} {
		t.Run(text, func(t *testing.T) {
			on(t, func(m *mirror) {
				first := `{"_id":` + key + `,"tags":["a"]}`
				m.sync(first)
				require.EqualValues(m, 1, written(m, first, `{"_id":"7"}`))
				m.want("SELECT _id FROM c", text, `"7"`)
				m.want("SELECT _doc_id FROM c__tags", text)
			})
		})
	}
}

func TestKeyTakesItsTypeFromTheFirstDocuments(t *testing.T) {
	on(t, func(m *mirror) {
		m.sync("[]")
		m.sync(`{"_id":10}`, `{"_id":9}`)
		m.want("SELECT max(_id) FROM c", "10")
	})
}

func TestDateKeyPastTheYear9999IsStored(t *testing.T) {
	on(t, func(m *mirror) {
		m.sync(`{"_id":{"$date":"2024-05-01T10:00:00Z"}}`, `{"_id":{"$date":{"$numberLong":"9000000000000000"}}}`)
		m.want("SELECT count(*) FROM c", "2")
	})
}

func TestBlockedWideningIsMadeUpFor(t *testing.T) {
	on(t, func(m *mirror) {
		documents := []string{`{"_id":1,"n":3}`, `{"_id":2,"n":0.5}`}
		m.sync(documents[0])
		m.db.Exec(m, "CREATE VIEW totals AS SELECT sum(n) FROM c")
		require.Contains(m, fmt.Sprint(m.sync(documents...)), "view totals")
		m.want("SELECT n, _extra FROM c", "3|-", `-|{"n":{"$numberDouble":"0.5"}}`)
		m.db.Exec(m, "DROP VIEW totals")
		require.NotContains(m, fmt.Sprint(m.sync(documents...)), "view totals")
		m.want("SELECT n, _extra FROM c", "3|-", "0.5|-")
	}, testserver.PostgreSQL)
}

func TestMySQLRoundsNoDoubleIntoADecimal(t *testing.T) {
	on(t, func(m *mirror) {
		m.sync(`{"_id":1,"n":1e-40}`)
		m.sync(`{"_id":1,"n":1e-40}`, `{"_id":2,"n":{"$numberDecimal":"1.0000000000000000000001"}}`)
		m.want("SELECT n, _extra FROM c", "1e-40|-", `-|{"n":{"$numberDecimal":"1.0000000000000000000001"}}`)
	}, testserver.MySQL, testserver.MariaDB)
}

func TestRebuiltSQLiteTableKeepsWhatUsersAdded(t *testing.T) {
	on(t, func(m *mirror) {
		m.sync(`{"_id":1,"n":3}`)
		m.db.Exec(m, "ALTER TABLE c ADD COLUMN mine TEXT DEFAULT 'x'", "ALTER TABLE c ADD COLUMN twice AS (n * 2)", "UPDATE c SET mine = 'kept'",
			"CREATE INDEX by_n ON c (n)", "CREATE VIEW v AS SELECT n FROM c", "CREATE TABLE log (n)",
			"CREATE TRIGGER logged AFTER INSERT ON c BEGIN INSERT INTO log VALUES (new.n); END")
		m.sync(`{"_id":1,"n":3}`, `{"_id":2,"n":0.5}`)
		m.want("SELECT mine, twice FROM c INDEXED BY by_n WHERE n > 0", "kept|6", "x|1")
		m.want("SELECT * FROM v", "3", "0.5")
		m.want("SELECT * FROM log", "0.5")
	}, testserver.SQLite)
}

func TestLateGuessesAreRuledOutByTheWhole(t *testing.T) {
	on(t, func(m *mirror) {
		var documents []string
		for i := range 1500 {
			documents = append(documents, fmt.Sprintf(`{"_id":%d}`, i))
		}
		documents[1200], documents[1499] = `{"_id":-1,"o":{"17":1,"18":1}}`, `{"_id":-2,"o":{"a":1,"b":1,"c":1}}`
		m.options.BatchBytes = 2000
		require.Len(m, m.sync(documents...).Collections[0].Tables, 1)
		m.want("SELECT o_17, o_a FROM c WHERE _id < 0", "1|-", "-|1")
	})
}

func TestLongKeysAndNamesAreFoundAgain(t *testing.T) {
	on(t, func(m *mirror) {
		long := strings.Repeat("é", 900)
		documents := []string{`{"_id":"` + long + `a","seen":{"1` + long + `@x":1}}`, `{"_id":"` + long + `b"}`, `{"_id":"c"}`}
		m.sync(documents...)
		require.Zero(m, written(m, documents...))
		m.sync(documents[1:]...)
		m.want("SELECT count(*) FROM c", "2")
		m.want("SELECT count(*) FROM c__seen", "0")
	})
}
