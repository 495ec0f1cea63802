package sqlstore_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/testserver"
)

var servers = []testserver.Dialect{testserver.PostgreSQL, testserver.MySQL, testserver.MariaDB}

func TestNarrowColumnsRoundAndCutNothing(t *testing.T) {
	on(t, func(m *mirror) {
		single, seconds := "real", "timestamp(0)"
		if m.isMySQL() {
			single = "float"
		}
		m.db.Exec(m, "CREATE TABLE c (id char(24) PRIMARY KEY, n smallint, s varchar(3), p char(3), d decimal(5,2), f "+single+", t "+seconds+" NULL, u varchar(40))")
		m.maps(`{columns: {id: {from: _id, type: text}, n: bigint, s: text, p: text, d: double, f: double, t: timestamp, u: uuid}}`)
		m.options.Adopt = true
		m.sync(`{"_id":"fits","n":32767,"s":"été","p":"a","d":123.45,"f":1.2345678,"t":{"$date":"2024-05-01T10:00:00Z"},"u":"00112233-4455-6677-8899-aabbccddeeff"}`,
			`{"_id":"not","n":32768,"s":"abcd","p":"a ","d":0.125,"f":0.123456789,"t":{"$date":"2024-05-01T10:00:00.5Z"},"u":"x"}`)
		m.want("SELECT n, s, d, u FROM c WHERE f IS NOT NULL AND t IS NOT NULL AND p IS NOT NULL", "32767|été|123.45|00112233-4455-6677-8899-aabbccddeeff")
		m.want("SELECT n, s, p, d, f, t, u FROM c WHERE id = 'not'", "-|-|-|-|-|-|-")
		require.Regexp(m, `^fits *\|-$`, m.rows("SELECT id, _extra FROM _decant_side_c")[0])
		for _, value := range []string{"32768", "abcd", `"a "`, "0.125", "0.123456789", "1714557600500", `"x"`} {
			require.Contains(m, m.rows("SELECT id, _extra FROM _decant_side_c")[1], value)
		}
	}, servers...)
}

func TestAdoptedRowsAreMatchedByTheirOwnKey(t *testing.T) {
	on(t, func(m *mirror) {
		m.db.Exec(m, "CREATE TABLE c (code varchar(9) PRIMARY KEY, n integer, mine varchar(9))", "INSERT INTO c VALUES ('a', 0, 'kept'), ('z', 0, 'other')",
			"CREATE TABLE line (sku varchar(9) PRIMARY KEY, code varchar(9), FOREIGN KEY (code) REFERENCES c (code))")
		m.maps(`{columns: {code: text, n: bigint}, children: {line: {from: lines, columns: {sku: text, code: {from: $root.code, type: text}}}}}`)
		m.options.Adopt = true
		m.sync(`{"_id":1,"code":"a","n":1,"lines":[{"sku":"x"},{"sku":"y"}]}`, `{"_id":2,"code":"b","n":2}`, `{"_id":3,"code":"b","n":3}`)
		m.want("SELECT * FROM c", "a|1|kept", "b|2|-", "z|0|other")
		m.want("SELECT doc_key FROM _decant_rejects", "3")

		m.options.Adopt = false
		m.db.Exec(m, "DELETE FROM c WHERE code = 'b'")
		m.sync(`{"_id":1,"code":"a","n":5,"lines":[{"sku":"y"}]}`, `{"_id":2,"code":"b","n":2}`)
		m.want("SELECT * FROM c", "a|5|kept", "b|2|-", "z|0|other")
		m.want("SELECT * FROM line", "y|a")
		m.sync(`{"_id":2,"code":"b","n":2}`)
		m.want("SELECT code FROM c", "b", "z")
	})
}

func TestKeysThatAnAdoptedTableHoldsEqualAreRejects(t *testing.T) {
	on(t, func(m *mirror) {
		collation := ""
		if m.db.Dialect == testserver.SQLite {
			collation = "COLLATE NOCASE"
		}
		m.db.Exec(m, "CREATE TABLE c (id varchar(9) "+collation+" PRIMARY KEY, n integer)")
		m.maps(`{columns: {id: {from: _id, type: text}, n: bigint}}`)
		m.options.Adopt = true
		m.sync(`{"_id":"a","n":1}`)
		m.sync(`{"_id":"a","n":1}`, `{"_id":"A","n":2}`)
		m.want("SELECT * FROM c", "a|1")
		m.want("SELECT doc_key FROM _decant_rejects", `"A"`)
	}, testserver.SQLite, testserver.MySQL, testserver.MariaDB)
}

func TestUsersUniqueIndexNeverMergesDocuments(t *testing.T) {
	on(t, func(m *mirror) {
		m.db.Exec(m, "CREATE TABLE c (id bigint PRIMARY KEY, n integer UNIQUE, s varchar(9))")
		m.maps(`{columns: {id: {from: _id, type: bigint}, n: bigint, s: text}}`)
		m.options.Adopt = true
		m.sync(`{"_id":1,"n":7,"s":"first"}`, `{"_id":2,"n":7,"s":"second"}`)
		m.want("SELECT * FROM c", "1|7|first")
		m.want("SELECT doc_key FROM _decant_rejects", "2")
	})
}

func TestTableWithNoUsableKeyIsRefused(t *testing.T) {
	on(t, func(m *mirror) {
		m.db.Exec(m, "CREATE TABLE c (serial_no integer PRIMARY KEY, n integer)")
		m.options.Adopt = true
		_, err := m.try(`{"_id":1,"n":1}`)
		require.ErrorIs(m, err, fault.ErrUsage)
		require.ErrorContains(m, err, "serial_no")
	})
}

// Enough rows for LOAD DATA, which would skip the second with a warning.
func TestBulkLoadSkipsNoRow(t *testing.T) {
	on(t, func(m *mirror) {
		var documents []string
		for i := range 300 {
			documents = append(documents, fmt.Sprintf(`{"_id":%d,"n":%d,"s":"a\tb\n\\N'","b":{"$binary":{"base64":"AP8J","subType":"00"}}}`, i, i%299))
		}
		m.maps(`{columns: {n: {type: bigint, key: true}, s: text, b: bytes}}`)
		m.sync(documents...)
		m.want("SELECT doc_key FROM _decant_rejects", "299")
		m.want("SELECT s, b, count(*) FROM c GROUP BY s, b", "a\tb\n\\N'|\x00\xff\t|299")
	})
}

func TestNativeArraysKeepEveryItem(t *testing.T) {
	on(t, func(m *mirror) {
		m.maps(`{columns: {s: {type: text, array: native}, d: {type: decimal, array: native}, t: {type: timestamp, array: native}, b: {type: bytes, array: native}}}`)
		m.sync(`{"_id":1,"s":["a,\"b\\","NULL",null,""],"d":[1.5,{"$numberDecimal":"2.50"}],"t":[{"$date":"2024-05-01T10:00:00Z"}],"b":["\\x"]}`, `{"_id":2,"s":[],"d":[1,"x"]}`)
		m.want("SELECT s[1], s[2], s[3], s[4], d[2], extract(epoch FROM t[1])::int, b[1] FROM c WHERE _id = 1", `a,"b\|NULL|-||2.50|1714557600|\x`)
		m.want("SELECT s, d, _extra->'d'->>1 FROM c WHERE _id = 2", "{}|-|x")
	}, testserver.PostgreSQL)
}
