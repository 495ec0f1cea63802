package rtdb_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/rtdb"
	"github.com/decant/decant/source/sourcetest"
)

func TestDocuments(t *testing.T) {
	for name, c := range map[string]struct {
		data, path string
		want       []string
	}{
		"array padded with null": {`{"c": {"2": "b", "1": "a"}}`, "c", []string{`c {"_id":"1","value":"a"}`, `c {"_id":"2","value":"b"}`}},
		"integer keys":           {`{"c": {"7": 1, "42": 2, "100": 3}}`, "", []string{`c {"_id":"7","value":1}`, `c {"_id":"42","value":2}`, `c {"_id":"100","value":3}`}},
		"deep path":              {`{"a": {"b c+": {"k": {"n": 1}}, "z": 1}}`, "/a/b c+/", []string{`b c+ {"_id":"k","n":1}`}},
		"root as a collection":   {`{"a": {"n": 1}, "b": 2}`, ".", []string{`root {"_id":"a","n":1}`, `root {"_id":"b","value":2}`}},
		"scalar root":            {`7`, ".", []string{`root {"_id":"root","value":7}`}},
		"own _id":                {`{"c": {"k": {"_id": 5}}}`, "", []string{`c {"_id":"k","_id#own":5}`}},
		"nested arrays": {
			`{"c": {"k": {"t": {"1": "b", "0": "a"}, "holes": {"1": 1, "3": 3}, "sparse": {"9": 1}}, "l": [1]}}`, "",
			[]string{`c {"_id":"k","holes":[null,1,null,3],"sparse":{"9":1},"t":["a","b"]}`, `c {"_id":"l","value":[1]}`},
		},
		"exact numbers": {
			`{"c": {"k": {"a": 9007199254740993, "b": 0.1, "c": 12345678901234567890123}}}`, "",
			[]string{`c {"_id":"k","a":9007199254740993,"b":0.1,"c":{"$numberDecimal":"12345678901234567890123"}}`},
		},
		"priorities": {
			`{".priority": 9, "c": {".priority": 1, "k": {"n": 1, ".priority": "x"}, "s": {".value": 5, ".priority": 2}}, "v": {".priority": 3, ".value": 4}}`, "",
			[]string{`c {"_id":"k",".priority":"x","n":1}`, `c {"_id":"s",".priority":2,"value":5}`, `v {"_id":"v",".priority":3,"value":4}`},
		},
		"half an emoji": {`{"c": {"k": "\ud83d"}}`, "", []string{`c {"_id":"k","value":{"$text":"7aC9"}}`}},
	} {
		t.Run(name, func(t *testing.T) {
			server := testserver.StartRTDB(t, c.data, testserver.RTDBOptions{})
			expect(t, readAll(t, open(t, server, "/"+c.path, 1), 2), c.want...)
			expect(t, readAll(t, openExport(t, save(t, c.data)+"#"+c.path), 2), c.want...)
		})
	}
}

func TestHugeChildIsReadInParts(t *testing.T) {
	data := `{"c": {"a": 1, "huge": {".priority": 7, "log": ` + members(300, `"k%d": {"text": "0123456789"}`) + `, "n": 1}, "z": 2}}`
	want := readAll(t, openExport(t, save(t, data)), 1)
	for _, options := range []testserver.RTDBOptions{{MaxReply: 300}, {MaxReply: 5000, StrictShallow: true}} {
		expect(t, readAll(t, open(t, testserver.StartRTDB(t, data, options), "", 0), 4), want...)
	}
}

func TestChildOver64MBIsRejected(t *testing.T) {
	data := `{"c": {"a": 1, "huge": ` + members(9, `"k%d": "`+strings.Repeat("x", 8<<20)+`"`) + `, "z": 2}}`
	want := []string{
		`c {"_id":"a","value":1}`, `c {"_id":"z","value":2}`,
		`c rejected "huge": the node is larger than 64 MB; sync its path by itself, so that its children become the rows`,
	}
	expect(t, readAll(t, open(t, testserver.StartRTDB(t, data, testserver.RTDBOptions{}), "", 1), 1), want...)
	expect(t, readAll(t, openExport(t, save(t, data)), 1), want...)
}

func TestValueThatTheServerRefusesIsRejected(t *testing.T) {
	server := testserver.StartRTDB(t, `{"c": {"a": {"s": "`+strings.Repeat("x", 200)+`"}, "b": 1}}`, testserver.RTDBOptions{MaxReply: 100})
	got := readAll(t, open(t, server, "", 0), 1)
	if len(got) != 2 || !strings.HasPrefix(got[0], `c rejected "a"`) || !strings.Contains(got[0], "exceeds") {
		t.Errorf("got %q", got)
	}
}

func TestChunksAreOfSimilarSize(t *testing.T) {
	const children, readers = 5000, 4
	for _, format := range []string{`"%d": 1`, `"customer-eu-west-%06d": 1`, `"-Nq%04xAbCdEfGhIjKlM": 1`, `"1555%07d": 1`} {
		data := `{"c": {"5000000": 1, "zebra": 1, ` + members(children, format)[1:] + `}`
		db := open(t, testserver.StartRTDB(t, data, testserver.RTDBOptions{}), "", 1000)
		selection := source.Selection{Collection: source.Collection{Name: "c"}}
		chunks, err := db.Split(t.Context(), selection, readers)
		must(t, err)
		total := 0
		for _, chunk := range chunks {
			batches, err := sourcetest.Read(t.Context(), db, source.Scan{Selection: selection, Chunk: chunk, BatchBytes: 1 << 20})
			must(t, err)
			n := len(sourcetest.Documents(batches))
			if total += n; n > children/readers*3/2 {
				t.Errorf("%s: one of %d chunks has %d children", format, len(chunks), n)
			}
		}
		if total != children+2 {
			t.Errorf("%s: the chunks hold %d children", format, total)
		}
	}
}

func TestFailedScanGoesOnFromItsCursor(t *testing.T) {
	var pages atomic.Int64
	server := testserver.StartRTDB(t, `{"c": `+members(20, `"k%02d": %[1]d`)+`}`, testserver.RTDBOptions{
		Intercept: func(w http.ResponseWriter, r *http.Request) bool {
			if !r.URL.Query().Has("orderBy") {
				return false
			}
			switch pages.Add(1) {
			case 2:
				w.WriteHeader(http.StatusServiceUnavailable)
			case 4:
				w.Header().Set("Content-Length", "100")
				fallthrough
			case 6:
				fmt.Fprint(w, `{"k19": 1`)
			default:
				return false
			}
			return true
		},
	})
	db := open(t, server, "", 3)
	scan := source.Scan{Selection: source.Selection{Collection: source.Collection{Name: "c"}}, BatchBytes: 1 << 20}
	var got []string
	for failures := range 4 {
		batches, err := sourcetest.Read(t.Context(), db, scan)
		if errors.Is(err, fault.ErrTransient) != (failures < 3) || len(batches) != 1 {
			t.Fatalf("try %d gave %d batches and %v", failures+1, len(batches), err)
		}
		got, scan.Cursor = append(got, describe("c", batches)...), batches[0].Cursor
	}
	expect(t, got, numbered(20, `c {"_id":"k%02d","value":%[1]d}`)...)
}

func TestServerThatIgnoresTheCursorIsRefused(t *testing.T) {
	server := testserver.StartRTDB(t, `{"c": {"a": 1, "b": 2, "c": 3, "d": 4}}`, testserver.RTDBOptions{
		Intercept: func(_ http.ResponseWriter, r *http.Request) bool {
			r.URL.RawQuery = strings.ReplaceAll(r.URL.RawQuery, "startAt", "ignored")
			return false
		},
	})
	scan := source.Scan{Selection: source.Selection{Collection: source.Collection{Name: "c"}}, BatchBytes: 1}
	if _, err := sourcetest.Read(t.Context(), open(t, server, "", 2), scan); err == nil || !strings.Contains(err.Error(), "order") {
		t.Errorf("got %v", err)
	}
}

const small, smallLine = `{"users": {"a": 1}, "orders": {"b": 2}}`, `users {"_id":"a","value":1}`

func TestHostsAndRedirects(t *testing.T) {
	for address, options := range map[string]testserver.RTDBOptions{
		"https://test-db.firebaseio.com/users.json":              {},
		"rtdb://test-db.europe-west1.firebasedatabase.app/users": {Region: "europe-west1"},
		"rtdb://Test-DB/users":                                   {Region: "asia-southeast1"},
		"rtdb://test-db/users":                                   {RedirectTo: "s-usc1-7.firebaseio.com"},
	} {
		db, err := rtdb.Open(t.Context(), address, hosted(t, testserver.StartRTDB(t, small, options), 0))
		must(t, err)
		expect(t, readAll(t, db, 1), smallLine)
	}
}

func TestTokensAreRenewed(t *testing.T) {
	server := testserver.StartRTDB(t, small, testserver.RTDBOptions{})
	db := open(t, server, "/users", 0)
	server.Revoke()
	if expect(t, readAll(t, db, 1), smallLine); server.Tokens.Load() != 2 {
		t.Errorf("%d tokens were issued, want one more after the refusal", server.Tokens.Load())
	}

	server = testserver.StartRTDB(t, small, testserver.RTDBOptions{TokenLife: time.Second})
	db = open(t, server, "/users", 0)
	testserver.Await(t, "a token that runs out to be replaced", func(context.Context) error {
		if expect(t, readAll(t, db, 1), smallLine); server.Tokens.Load() < 2 {
			return errors.New("the first is still in use")
		}
		return nil
	})
}

func TestCredentialsFromTheEnvironment(t *testing.T) {
	server := testserver.StartRTDB(t, small, testserver.RTDBOptions{})
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", save(t, string(server.ServiceAccount(t))))
	db, err := rtdb.Open(t.Context(), home+"/users", rtdb.Options{Transport: server})
	must(t, err)
	expect(t, readAll(t, db, 1), smallLine)
}

func TestEmulatorNeedsNoCredentials(t *testing.T) {
	t.Setenv("FIREBASE_DATABASE_EMULATOR_HOST", testserver.StartRTDB(t, small, testserver.RTDBOptions{}).Addr)
	db, err := rtdb.Open(t.Context(), home+"/users", rtdb.Options{Credentials: []byte("not JSON")})
	must(t, err)
	defer db.Close()
	expect(t, readAll(t, db, 1), smallLine)

	t.Setenv("FIREBASE_DATABASE_EMULATOR_HOST", fmt.Sprint("127.0.0.1:", testserver.Port(t)))
	_, err = rtdb.Open(t.Context(), home, rtdb.Options{})
	expectError(t, err, fault.ErrUnavailable, "refused")
}

func expectError(t *testing.T, err, class error, text string) {
	t.Helper()
	if !errors.Is(err, class) || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), testserver.Password) {
		t.Errorf("got %v, want an error of the class %q with %q", err, class, text)
	}
}

func TestOpenSaysWhatIsWrong(t *testing.T) {
	deny := func(w http.ResponseWriter, _ *http.Request) bool { w.WriteHeader(http.StatusUnauthorized); return true }
	for _, c := range []struct {
		address string
		options testserver.RTDBOptions
		class   error
		text    string
	}{
		{address: home + "/userz", class: fault.ErrUsage, text: `["orders" "users"]`},
		{address: home + "/a.b", class: fault.ErrUsage, text: "not valid"},
		{address: home + "/?auth=" + testserver.Password, class: fault.ErrUsage, text: "GOOGLE_APPLICATION_CREDENTIALS"},
		{address: "rtdb://example.test", class: fault.ErrUsage, text: "firebaseio.com"},
		{address: "rtdb://other", class: fault.ErrUnavailable, text: "check the database's name"},
		{home, testserver.RTDBOptions{Intercept: deny}, fault.ErrUnavailable, "Viewer"},
		{home, testserver.RTDBOptions{RedirectTo: "example.test"}, fault.ErrUnavailable, "307"},
	} {
		_, err := rtdb.Open(t.Context(), c.address, hosted(t, testserver.StartRTDB(t, small, c.options), 0))
		expectError(t, err, c.class, c.text)
	}
}

func TestRootOfRecordsIsRefused(t *testing.T) {
	data := members(1001, `"k%d": 1`)
	_, err := rtdb.Open(t.Context(), home, hosted(t, testserver.StartRTDB(t, data, testserver.RTDBOptions{}), 0))
	expectError(t, err, fault.ErrUsage, "firebaseio.com/. ")
	_, err = rtdb.OpenExport(t.Context(), save(t, data))
	expectError(t, err, fault.ErrUsage, "#. ")
}

func TestIdentity(t *testing.T) {
	const data = `{"a": {"users": {"k": 1}}, "users": {"k": 1}}`
	server := testserver.StartRTDB(t, data, testserver.RTDBOptions{})
	identity := func(s source.Source) source.Identity {
		catalog, err := s.Catalog(t.Context())
		must(t, err)
		return catalog.Identity
	}
	root := identity(open(t, server, "", 0))
	if !root.Same(identity(open(t, server, "/users", 0))) || !root.Same(identity(openExport(t, save(t, data)))) {
		t.Error("a part of a database, or its export, counts as another source")
	}
	if root.Same(identity(open(t, server, "/a/users", 0))) || root.Same(identity(openExport(t, save(t, `{"z": 1}`)))) {
		t.Error("other data counts as the same source")
	}
}
