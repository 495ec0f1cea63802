package purrito

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.yaml.in/yaml/v3"

	"github.com/decant/decant/internal/testserver"
)

// publicCollection is read without the package's own reader, so that it can judge it.
type publicCollection struct {
	Columns []map[string]string `yaml:":columns"`
	Meta    map[string]string   `yaml:":meta"`
}

// samples gives, for each type in the public maps, a value and the SQL for what the other tools store.
var samples = map[string]struct {
	value any
	sql   string
}{
	"TEXT": {"it's", `'it''s'`}, "CHARACTER VARYING": {"é", `'é'`}, "BOOLEAN": {true, "true"}, "INTEGER": {7, "7"},
	"BIGINT": {int64(1) << 60, "1152921504606846976"}, "DECIMAL": {1.25, "1.25"}, "DOUBLE PRECISION": {0.1, "0.1"},
	"TIMESTAMP": {sampleTime, "'2020-01-02 03:04:05.006'"}, "TIMESTAMP WITHOUT TIME ZONE": {sampleTime, "'2020-01-02 03:04:05.006'"},
	"TEXT ARRAY": {[]string{"a", "b,c"}, `'{a,"b,c"}'`}, "INTEGER ARRAY": {[]int{1, 2}, "'{1,2}'"},
}

var sampleTime = time.Date(2020, 1, 2, 3, 4, 5, 6e6, time.UTC)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func runDecant(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.Command(testserver.Binary(t), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return string(output)
}

func value(t *testing.T, db testserver.SQL, query string) (text string) {
	t.Helper()
	check(t, db.DB.QueryRow(query).Scan(&text))
	return text
}

func TestPublicMapsGiveTheirToolsTables(t *testing.T) {
	t.Parallel()
	dir := testserver.Data(t, "mapping-files")
	files, _ := filepath.Glob(filepath.Join(dir, "mosql-*"))
	if len(files) == 0 {
		t.Fatal("no MoSQL maps in", dir)
	}
	for _, file := range append(files, filepath.Join(dir, "purrito-docs-collections.yml")) {
		var databases map[string]map[string]publicCollection
		data, err := os.ReadFile(file)
		check(t, err)
		check(t, yaml.Unmarshal(data, &databases))
		for name, collections := range databases {
			t.Run(filepath.Base(file)+"/"+name, func(t *testing.T) { checkPublicMap(t, file, name, collections) })
		}
	}
}

func checkPublicMap(t *testing.T, file, database string, collections map[string]publicCollection) {
	server, db := testserver.SharedMongo(t), testserver.SharedPostgres(t).Database(t)
	from, purrito := server.Client.Database(database), strings.Contains(filepath.Base(file), "purrito")
	check(t, from.Drop(t.Context()))
	db.Exec(t, "CREATE SCHEMA want")
	for name, c := range collections {
		if purrito {
			delete(c.Meta, ":extra_props")
		}
		_, err := from.Collection(name).InsertOne(t.Context(), c.plant(t, db))
		check(t, err)
	}
	if purrito {
		runDecant(t, "purrito", "-cf", file, "-pg", db.Address, "-mdb", server.URL(""), "-n", database)
	} else {
		runDecant(t, "sync", server.URL(database), db.Address, "--map", file)
	}
	for _, c := range collections {
		if got, want := describe(t, db, "public", c.Meta[":table"]), describe(t, db, "want", c.Meta[":table"]); got != want {
			t.Errorf("table %s is\n%s\nand not\n%s", c.Meta[":table"], got, want)
		}
	}
	runDecant(t, "verify", server.URL(database), db.Address)
}

// plant makes the table that the map's own tool would, in the schema want, and returns the document for its one row.
func (c publicCollection) plant(t *testing.T, db testserver.SQL) bson.M {
	id := bson.NewObjectID()
	doc, keyed := bson.M{"_id": id, "unmapped": "x"}, false
	var columns, values []string
	for _, entry := range c.Columns {
		names := slices.DeleteFunc(slices.Collect(maps.Keys(entry)), func(key string) bool { return key[0] == ':' })
		name, path, sqlType := names[0], entry[":source"], entry[":type"]
		if path == "" {
			path, sqlType = name, entry[name]
		}
		sample, known := samples[strings.ToUpper(sqlType)]
		switch {
		case !known:
			t.Fatal("no sample for", sqlType)
		case path == "_id":
			sqlType, sample.sql, keyed = sqlType+" PRIMARY KEY", "'"+id.Hex()+"'", true
		default:
			put(doc, path, sample.value)
		}
		columns, values = append(columns, fmt.Sprintf("%q %s", name, sqlType)), append(values, sample.sql)
	}
	if extra := c.Meta[":extra_props"]; extra != "" {
		columns, values = append(columns, "_extra_props "+strings.Replace(extra, "true", "TEXT", 1)), append(values, `'{"unmapped":"x"}'`)
	}
	if !keyed { // MoSQL cannot keep such a table current
		columns = slices.Concat([]string{"_id TEXT PRIMARY KEY"}, columns, []string{"_extra JSONB"})
		values = slices.Concat([]string{"'" + id.Hex() + "'"}, values, []string{"NULL"})
	}
	db.Exec(t, fmt.Sprintf("CREATE TABLE want.%q (%s)", c.Meta[":table"], strings.Join(columns, ", ")),
		fmt.Sprintf("INSERT INTO want.%q VALUES (%s)", c.Meta[":table"], strings.Join(values, ", ")))
	return doc
}

func put(doc bson.M, path string, v any) {
	step, rest, nested := strings.Cut(path, ".")
	if !nested {
		doc[step] = v
		return
	}
	if doc[step] == nil {
		doc[step] = bson.M{}
	}
	put(doc[step].(bson.M), rest, v)
}

// describe gives a table's columns in order, its key and its rows.
func describe(t *testing.T, db testserver.SQL, schema, table string) string {
	return value(t, db, fmt.Sprintf(`SELECT concat_ws(E'\n',
		(SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = '%[1]s'::regclass AND attnum > 0),
		(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = '%[1]s'::regclass AND contype = 'p'),
		(SELECT json_agg(t) FROM %[1]s t))`, fmt.Sprintf("%s.%q", schema, table)))
}
