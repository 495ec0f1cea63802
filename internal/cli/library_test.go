package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decant/decant"
	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/source/dump"
	"github.com/decant/decant/target/sqlite"
)

// TestGoCodeInAMapping covers the parts of the mapping language that no command line can reach.
func TestGoCodeInAMapping(t *testing.T) {
	file := filepath.Join(t.TempDir(), "c.json")
	require.NoError(t, os.WriteFile(file, []byte(`[{"_id": 1, "email": "a@example.com"}, {"_id": 2}]`), 0o600))
	from, err := dump.Open(file)
	require.NoError(t, err)
	defer from.Close()
	m, err := mapping.Parse("m.yaml", []byte(`{format: decant/v1, collections: {c: {
  mask: {email: redact}, columns: {user: text, loud: {expr: shout(email), type: text}}}}}`))
	require.NoError(t, err)

	db := testserver.NewSQLite(t)
	options := decant.Options{
		Mapping:   m,
		Functions: mapping.Functions{"shout": func(a ...any) (any, error) { return a[0].(string) + "!", nil }},
		Transform: func(_ string, d document.Document) (document.Document, error) {
			if d.Field("email").Missing() {
				return nil, nil
			}
			user, _, _ := strings.Cut(string(d.Field("email").Text()), "@")
			return d.Prepend("user", document.NewString(user)), nil
		},
	}
	sync := func() error {
		_, err := decant.Sync(t.Context(), from, sqlite.New(db.Address), options)
		return err
	}
	require.NoError(t, sync())
	var rows string
	require.NoError(t, db.DB.QueryRow(`SELECT group_concat(_id || ' ' || user || ' ' || loud) FROM c`).Scan(&rows))
	require.Equal(t, "1 a ***!", rows, "the transform sees the value, and the function the mask")

	options.Functions = nil
	require.ErrorIs(t, sync(), fault.ErrUsage)
}
