package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decant/decant/internal/cli"
	"github.com/decant/decant/internal/testserver"
)

const (
	rtdbAddress = "rtdb://" + testserver.RTDBName
	rtdbBefore  = `{
	  "rooms": {
	    "lobby": {"title": "Lobby", "_id": 7, "tags": {"1": "b", "2": "c"}, "messages": {
	      "-NxAAAAAAAAAAAAAAAA1": {"from": "ada", "text": "Hi"}, "-NxAAAAAAAAAAAAAAAA2": {"from": "bob", "text": "Hello"}}},
	    "attic": {"title": "Attic", "tags": ["a"], ".priority": 2}},
	  "ranks": {"2": "b", "1": "a"},
	  "version": 9007199254740993}`
	rtdbAfter = `{
	  "rooms": {
	    "lobby": {"title": "Hall", "messages": {"-NxAAAAAAAAAAAAAAAA2": {"from": "bob", "text": "Hello"}}},
	    "shed": {"title": "Shed"}},
	  "ranks": {"2": "b", "100": "c"},
	  "version": 9007199254740993}`
)

func startRTDB(t *testing.T, data string, options testserver.RTDBOptions) *testserver.RTDB {
	server := testserver.StartRTDB(t, data, options)
	t.Setenv("FIREBASE_DATABASE_EMULATOR_HOST", server.Addr)
	return server
}

func expectExit(t *testing.T, want int, args ...string) string {
	t.Helper()
	var output bytes.Buffer
	app := cli.New("test", plugins)
	app.Stdout, app.Stderr = &output, &output
	require.Equal(t, want, app.Main(args), "%q printed:\n%s", args, &output)
	return output.String()
}

// joinedRows returns the one text column of a query, with a space between rows, or the error.
func joinedRows(db testserver.SQL, query string) string {
	rows, err := db.DB.Query(query + " ORDER BY 1")
	if err != nil {
		return err.Error()
	}
	defer rows.Close()
	var found []string
	for rows.Next() {
		var text string
		if err := rows.Scan(&text); err != nil {
			return err.Error()
		}
		found = append(found, text)
	}
	if err := rows.Err(); err != nil {
		return err.Error()
	}
	return strings.Join(found, " ")
}

func TestRTDBIsCopiedAndKeptCurrent(t *testing.T) {
	testserver.EachSQL(t, func(t *testing.T, db testserver.SQL) {
		export := filepath.Join(t.TempDir(), "export.json")
		require.NoError(t, os.WriteFile(export, []byte(rtdbBefore), 0o600))
		expectExit(t, 0, "decant", "sync", "rtdb+file:"+export, db.Address)
		for query, want := range map[string]string{
			`SELECT _id || ':' || title FROM rooms`:                                  "attic:Attic lobby:Lobby",
			`SELECT _id || ':' || priority FROM rooms WHERE priority > 0`:            "attic:2",
			`SELECT _doc_id || _index || COALESCE(value, '?') FROM rooms__tags`:      "attic0a lobby1b lobby2c",
			`SELECT _doc_id || _key || ':' || "from" || "text" FROM rooms__messages`: "lobby-NxAAAAAAAAAAAAAAAA1:adaHi lobby-NxAAAAAAAAAAAAAAAA2:bobHello",
			`SELECT _id || value FROM ranks`:                                         "1a 2b",
			`SELECT _id || _id_own FROM rooms WHERE _id_own > 0`:                     "lobby7",
			`SELECT _id || value FROM "version"`:                                     "version9007199254740993",
		} {
			require.Equal(t, want, joinedRows(db, query), query)
		}

		server := startRTDB(t, rtdbBefore, testserver.RTDBOptions{MaxReply: 100})
		expectExit(t, 0, "decant", "verify", rtdbAddress, db.Address)
		server.Load(t, strings.NewReader(rtdbAfter))
		require.Contains(t, expectExit(t, 3, "decant", "verify", rtdbAddress, db.Address), "attic")
		expectExit(t, 0, "decant", "sync", "https://"+testserver.RTDBName+".firebaseio.com", db.Address)
		expectExit(t, 0, "decant", "verify", rtdbAddress, db.Address)
		require.Equal(t, "lobby:Hall shed:Shed", joinedRows(db, `SELECT _id || ':' || title FROM rooms`))
		require.Equal(t, "100c 2b", joinedRows(db, `SELECT _id || value FROM ranks`))
		require.Equal(t, "Hello", joinedRows(db, `SELECT "text" FROM rooms__messages`))
		require.Empty(t, joinedRows(db, `SELECT _doc_id FROM rooms__tags`))

		db.Exec(t, `DELETE FROM ranks WHERE _id = '100'`)
		expectExit(t, 0, "decant", "verify", rtdbAddress, db.Address, "--repair")
		require.Equal(t, "100c 2b", joinedRows(db, `SELECT _id || value FROM ranks`))
		require.Contains(t, expectExit(t, 2, "decant", "sync", rtdbAddress+"/roomz", db.Address), `"rooms"`)
	})
}

func TestRTDBEveryOutlastsFailures(t *testing.T) {
	var requests atomic.Int64
	server := startRTDB(t, rtdbBefore, testserver.RTDBOptions{Intercept: func(w http.ResponseWriter, _ *http.Request) bool {
		n := requests.Add(1)
		if n == 1 || n%5 == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return n == 1 || n%5 == 0
	}})
	db := testserver.NewSQLite(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	app := cli.New("test", plugins)
	app.Stdout, app.Stderr = t.Output(), t.Output()
	root := app.Root()
	root.SetArgs([]string{"sync", rtdbAddress + "/ranks", db.Address, "--every", "1s"})
	ended := make(chan error, 1)
	go func() { ended <- root.ExecuteContext(ctx) }()
	for _, want := range []string{"1a 2b", "100c 2b"} {
		testserver.Await(t, want, func(context.Context) error {
			if got := joinedRows(db, `SELECT _id || value FROM ranks`); got != want && len(ended) == 0 {
				return fmt.Errorf("got %s", got)
			}
			return nil
		})
		require.Empty(t, ended, "the run ended")
		server.Load(t, strings.NewReader(rtdbAfter))
	}
	stop()
	require.NoError(t, <-ended)
}

func TestAirbyteEntryPoint(t *testing.T) {
	spec := expectExit(t, 0, "decant", "airbyte", "spec")
	require.True(t, strings.HasPrefix(spec, `{"type":"SPEC"`))
	require.Equal(t, spec, expectExit(t, 0, "/usr/local/bin/decant-airbyte", "spec"))
	require.Contains(t, expectExit(t, 2, "decant-airbyte", "read"), `"failure_type":"config_error"`)
}
