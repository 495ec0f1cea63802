package cli

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/decant/decant/report"
	"github.com/decant/decant/target"
)

func TestPasswordsAreHidden(t *testing.T) {
	for _, address := range []string{
		"postgres://u:sesame@h/db", "postgres://u:ses%61me@h/db", "postgres://u:sesame/x#y@h/db", "mongodb://u:a@sesame@h,i/db",
		"mysql://u@corp:sesame@h/db", "postgres://u:sesame%zz@h", "postgres://h/db?user=a@b&password=sesame", "host=h password='a sesame'",
		"--to=postgres://:sesame@h", "mongodb://h/db?authMechanismProperties=AWS_SESSION_TOKEN:sesame",
	} {
		app := New("", nil)
		app.Hide(address)
		_, err := url.Parse(address)
		decoded, _ := url.PathUnescape(address)
		require.NotContains(t, app.Clean(fmt.Sprint(address, " ", err, " ", decoded)), "sesame", address)
	}

	app := New("", nil)
	app.Hide("postgres://u:postgres@h:5432/db")
	app.Hide("postgres://h:5432/db?user=a@b")
	require.Equal(t, "postgres://u:xxxxx@h:5432/db a", app.Clean("postgres://u:postgres@h:5432/db a"))
	require.Equal(t, "x://u:xxxxx@h", app.Clean("x://u:ab@h"), "an address that was never seen")
}

func TestPrintable(t *testing.T) {
	require.Equal(t, `é 日 "\x1b[2J\n\u202e\xff\u009b`, Printable("é 日 \"\x1b[2J\n\u202e\xff\u009b"))
}

func TestTimeLeftCountsOnlyThisRun(t *testing.T) {
	resumed := &task{begun: time.Unix(0, 0), size: 1000, earlier: 500}
	resumed.done.Store(100)
	resumed.documents.Store(20000)
	require.Equal(t, "60%, 20,000 documents, 2,000/s, 40.0s left", resumed.status(time.Unix(10, 0)))
	resumed.size = 0
	require.Equal(t, "20,000 documents, 2,000/s", resumed.status(time.Unix(10, 0)))
}

func TestBarsEndWithTheirTasks(t *testing.T) {
	var stderr bytes.Buffer
	app := New("", nil)
	app.Stderr = &stderr
	p := newProgress(app.NewJob(Sync))
	p.terminal = true
	for _, e := range []report.Event{
		{Kind: report.Begun, Collection: "a", Size: 2},
		{Kind: report.Begun, Collection: "b"},
		{Kind: report.Progressed, Collection: "a", Progress: 5, Read: 5},
		{Kind: report.Ended, Collection: "a"},
		{Kind: report.Ended, Collection: "b"},
		{Kind: report.Begun, Collection: "unfinished"},
	} {
		e.Phase = report.Copy
		p.observe(e)
	}
	p.stop()
	require.Contains(t, stderr.String(), "copy a: 5 documents in ")
	require.Contains(t, stderr.String(), "copy b: 0 documents in ")
}

func TestMonitor(t *testing.T) {
	m, now := newMonitor(), time.Unix(1000, 0)
	m.now = func() time.Time { return now }
	get := func(path string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		m.handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		return w
	}
	require.NotContains(t, get("/metrics").Body.String(), "decant_lag_seconds")

	moved := report.Event{Kind: report.Moved, Stream: &report.Stream{Position: 1, Time: now, Consistent: true}}
	var result target.Result
	result.Table("t\xff").Written = 3
	m.observe(report.Event{Kind: report.Begun, Phase: report.Follow})
	m.observe(report.Event{Kind: report.Progressed, Collection: "c", Read: 2, Result: result})
	m.observe(moved)
	m.observe(report.Event{Kind: report.Retrying, Err: errors.New("cut")})
	require.Equal(t, http.StatusOK, get("/healthz").Code)

	now = now.Add(2 * failingLimit)
	require.Equal(t, http.StatusServiceUnavailable, get("/healthz").Code)
	for _, line := range []string{
		`decant_documents_read_total{collection="c"} 2`, `decant_rows_written_total{table="t\\xff"} 3`,
		"decant_lag_seconds 120", "decant_consistent 1", "decant_retries_total 1",
	} {
		require.Contains(t, get("/metrics").Body.String(), line+"\n")
	}

	m.observe(moved)
	require.Equal(t, http.StatusOK, get("/healthz").Code)
	now = now.Add(2 * silenceLimit)
	require.Equal(t, http.StatusServiceUnavailable, get("/healthz").Code)
}
