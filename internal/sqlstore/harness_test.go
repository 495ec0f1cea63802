package sqlstore_test

import (
	"crypto/rand"
	"database/sql"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decant/decant"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source/dump"
	"github.com/decant/decant/target"
	"github.com/decant/decant/target/mysql"
	"github.com/decant/decant/target/postgres"
	"github.com/decant/decant/target/sqlite"
)

// mirror syncs a collection called c into one database.
type mirror struct {
	*testing.T
	db      testserver.SQL
	target  target.Target
	file    string
	options decant.Options
}

func newMirror(t *testing.T, db testserver.SQL) *mirror {
	m := &mirror{T: t, db: db, file: filepath.Join(t.TempDir(), "c.json"), options: decant.Options{Prune: true, MaskKey: []byte("a key that is long enough")}}
	switch db.Dialect {
	case testserver.SQLite:
		m.target = sqlite.New(db.Address)
	case testserver.PostgreSQL:
		m.target = postgres.New(db.Address, "")
	default:
		m.target = mysql.New(db.Address, "")
	}
	return m
}

var databases = []testserver.SQLTarget{
	{Dialect: testserver.SQLite, New: testserver.NewSQLite},
	{Dialect: testserver.PostgreSQL, New: func(t testserver.TB) testserver.SQL { return testserver.SharedPostgres(t).Database(t) }},
	{Dialect: testserver.MySQL, New: func(t testserver.TB) testserver.SQL { return testserver.SharedMySQL(t).Database(t) }},
	{Dialect: testserver.MariaDB, New: func(t testserver.TB) testserver.SQL { return testserver.SharedMariaDB(t).Database(t) }},
}

// on runs a test on the databases of some dialects, or of all.
func on(t *testing.T, test func(m *mirror), dialects ...testserver.Dialect) {
	t.Parallel()
	for _, d := range databases {
		if dialects == nil || slices.Contains(dialects, d.Dialect) {
			t.Run(string(d.Dialect), func(t *testing.T) { test(newMirror(t, d.New(t))) })
		}
	}
}

func (m *mirror) isMySQL() bool {
	return m.db.Dialect == testserver.MySQL || m.db.Dialect == testserver.MariaDB
}

// maps sets the mapping of c, given in YAML's flow style.
func (m *mirror) maps(entry string) {
	m.Helper()
	parsed, err := mapping.Parse("decant.yaml", []byte("format: decant/v1\ncollections:\n  c: "+entry))
	require.NoError(m, err)
	m.options.Mapping = parsed
}

func (m *mirror) try(documents ...string) (report.Sync, error) {
	m.Helper()
	require.NoError(m, os.WriteFile(m.file, []byte(strings.Join(documents, "\n")), 0o600))
	from, err := dump.Open(m.file)
	require.NoError(m, err)
	defer func() { require.NoError(m, from.Close()) }()
	return decant.Sync(m.Context(), from, m.target, m.options)
}

// sync mirrors the documents, and checks that verify then finds them as they should be.
func (m *mirror) sync(documents ...string) report.Sync {
	m.Helper()
	synced, err := m.try(documents...)
	require.NoError(m, err)
	from, err := dump.Open(m.file)
	require.NoError(m, err)
	defer func() { require.NoError(m, from.Close()) }()
	verified, err := decant.Verify(m.Context(), from, m.target, m.options)
	require.NoError(m, err)
	require.Equal(m, len(m.rows("SELECT id FROM _decant_rejects")) == 0, verified.Equal, "%+v", verified)
	return synced
}

// rows returns the sorted rows of a query, with a bar between cells and a dash for NULL.
func (m *mirror) rows(query string) []string {
	m.Helper()
	rows, err := m.db.DB.QueryContext(m.Context(), query+" -- "+rand.Text()) // no plan for an earlier schema is used
	require.NoError(m, err)
	defer func() { require.NoError(m, rows.Close()) }()
	names, err := rows.Columns()
	require.NoError(m, err)
	var lines []string
	for rows.Next() {
		cells, targets, texts := make([]sql.NullString, len(names)), make([]any, len(names)), make([]string, len(names))
		for i := range cells {
			targets[i] = &cells[i]
		}
		require.NoError(m, rows.Scan(targets...))
		for i, cell := range cells {
			if texts[i] = strings.ReplaceAll(cell.String, `": `, `":`); !cell.Valid {
				texts[i] = "-"
			}
		}
		lines = append(lines, strings.Join(texts, "|"))
	}
	require.NoError(m, rows.Err())
	slices.Sort(lines)
	return lines
}

func (m *mirror) want(query string, rows ...string) {
	m.Helper()
	require.ElementsMatch(m, rows, m.rows(query), query)
}
