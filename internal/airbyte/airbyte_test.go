package airbyte_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/decant/decant/internal/airbyte"
	"github.com/decant/decant/internal/testserver"
)

// message is a line of output, read without the package's own types.
type message map[string]any

// at returns the value at a dotted path, in which 0 is the first item of a list.
func (m message) at(path string) any {
	var value any = map[string]any(m)
	for step := range strings.SplitSeq(path, ".") {
		switch parent := value.(type) {
		case map[string]any:
			value = parent[step]
		case []any:
			value = append(parent, nil)[0]
		default:
			return nil
		}
	}
	return value
}

// required lists what the protocol's schema requires of each type of message and trace.
var required = map[any][]string{
	"SPEC":              {"spec.connectionSpecification"},
	"CONNECTION_STATUS": {"connectionStatus.status"},
	"CATALOG":           {"catalog.streams.0.name", "catalog.streams.0.json_schema", "catalog.streams.0.supported_sync_modes.0"},
	"RECORD":            {"record.stream", "record.data", "record.emitted_at"},
	"STATE":             {"state.type", "state.stream.stream_descriptor.name", "state.stream.stream_state"},
	"LOG":               {"log.level", "log.message"},
	"TRACE":             {"trace.type", "trace.emitted_at"},
	"ERROR":             {"trace.error.message", "trace.error.failure_type"},
	"STREAM_STATUS":     {"trace.stream_status.stream_descriptor.name", "trace.stream_status.status"},
}

// run runs a command, and checks that all its output is protocol messages.
func run(t *testing.T, arguments ...string) (messages []message, err error) {
	t.Helper()
	var stdout bytes.Buffer
	command := airbyte.Command()
	command.SetArgs(arguments)
	command.SetOut(&stdout)
	command.SetErr(io.Discard)
	err = command.ExecuteContext(t.Context())
	for line := range strings.Lines(stdout.String()) {
		var m message
		if json.Unmarshal([]byte(line), &m) != nil || required[m["type"]] == nil || strings.Contains(line, testserver.Password) {
			t.Fatalf("not a protocol message, or holds the secret: %s", line)
		}
		for _, path := range slices.Concat(required[m["type"]], required[m.at("trace.type")]) {
			if m.at(path) == nil {
				t.Errorf("%s is missing from %s", path, line)
			}
		}
		messages = append(messages, m)
	}
	return messages, err
}

// expect compares the values that the messages have at a path.
func expect(t *testing.T, messages []message, path string, want ...any) {
	t.Helper()
	if got := values(messages, path); !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", path, got, want)
	}
}

func values(messages []message, path string) (found []any) {
	for _, m := range messages {
		if value := m.at(path); value != nil {
			found = append(found, value)
		}
	}
	return found
}

func save(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.json")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func config(t *testing.T, database, path string, bufferSize int) string {
	return save(t, fmt.Sprintf("\uFEFF"+`{"database_name": %q, "google_application_credentials": %q, "path": %q, "buffer_size": %d, "new": 1}`,
		database, testserver.Password, path, bufferSize))
}

func serve(t *testing.T, data string, options testserver.RTDBOptions) {
	t.Setenv("FIREBASE_DATABASE_EMULATOR_HOST", testserver.StartRTDB(t, data, options).Addr)
}

func read(t *testing.T, path string, bufferSize int, more ...string) ([]message, error) {
	t.Helper()
	catalog := save(t, `{"streams": [{"stream": {"name": "users"}}]}`)
	return run(t, append([]string{"read", "--config", config(t, testserver.RTDBName, path, bufferSize), "--catalog", catalog}, more...)...)
}

const status = "trace.stream_status.status"

func TestAirbytesOwnAcceptanceFiles(t *testing.T) {
	content := func(name string) string {
		text, err := os.ReadFile(testserver.Data(t, "mapping-files", name))
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	serve(t, `{"users": `+content("airbyte-records.json")+`}`, testserver.RTDBOptions{})
	got, err := run(t, "read", "--config", config(t, testserver.RTDBName, "users", 2), "--catalog", save(t, content("airbyte-configured_catalog.json")))
	var want []message
	if bad := json.Unmarshal([]byte("["+strings.ReplaceAll(content("airbyte-expected_records.txt"), "\n", ",")+"]"), &want); bad != nil || err != nil || len(want) != 4 {
		t.Fatal(bad, err, want)
	}
	for _, path := range []string{"stream", "data.key", "data.value"} {
		expect(t, got, "record."+path, values(want, path)...)
	}
	expect(t, got, status, "STARTED", "RUNNING", "COMPLETE")
	expect(t, got, "state.sourceStats.recordCount", 2.0, 2.0, 0.0)
}

func TestSpec(t *testing.T) {
	got, _ := run(t, "spec")
	for key, kind := range map[string]string{"database_name": "string", "google_application_credentials": "string", "path": "string", "buffer_size": "number"} {
		expect(t, got, "spec.connectionSpecification.properties."+key+".type", kind)
	}
	expect(t, got, "spec.connectionSpecification.properties.google_application_credentials.airbyte_secret", true)
}

func TestStreamName(t *testing.T) {
	for _, c := range [][3]string{
		{"my-db", "my-data/big-dinosaurs//", "big_dinosaurs"}, {"my-db", "", "my_db"},
		{"https://my-db.europe-west1.firebasedatabase.app/", "/", "my_db"},
	} {
		got, _ := run(t, "discover", "--config", config(t, c[0], c[1], 1))
		expect(t, got, "catalog.streams.0.name", c[2])
		expect(t, got, "catalog.streams.0.json_schema.properties.value.type", "string")
	}
}

func TestCheck(t *testing.T) {
	check := func(file, want string) {
		t.Helper()
		got, err := run(t, "check", "--config", file)
		if expect(t, got, "connectionStatus.status", want); err != nil {
			t.Error(err)
		}
	}
	serve(t, `{"users": 1}`, testserver.RTDBOptions{})
	check(config(t, testserver.RTDBName, "users", 1), "SUCCEEDED")
	check(config(t, "other", "users", 1), "FAILED")
	check(config(t, testserver.RTDBName, "users", 0), "FAILED")
	check(save(t, `{"database_name": 7}`), "FAILED")
	check(save(t, `{`), "FAILED")
	t.Setenv("FIREBASE_DATABASE_EMULATOR_HOST", "")
	check(config(t, testserver.RTDBName, "users", 1), "FAILED") // the key is not JSON
}

func TestFaultySettingsAreToldByPlace(t *testing.T) {
	for content, want := range map[string]string{
		"{\n\"buffer_size\": \"7\"}":                         `:2: "/buffer_size" must be a number`,
		"{\n\"google_application_credentials\": {\"a\": 1}}": `:2: "/google_application_credentials" must be a string`,
		"{\"path\": \"a\",\n\"path\": \"b\"}":                `:2: "/path" is given twice`,
		strings.Repeat(" ", 16<<20) + "{}":                   "larger than 16 MB",
	} {
		if _, err := run(t, "discover", "--config", save(t, content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", content, err, want)
		}
	}
}

func TestNodesThatBreakTheOriginal(t *testing.T) {
	serve(t, `{"numbers": {"7": 1, "42": {"p": "é", ".priority": 1}, "100": "x"}, "array": [null, [1, 2], true], "scalar": 5,
		"signs": {"a&b": 1, "a+b": 2, "c": 3}, "large": {"k": ["0123456789012345678901234567890", null, "0123456789012345678901234567890"]}}`,
		testserver.RTDBOptions{MaxReply: 60})
	for path, want := range map[string][2][]any{
		"numbers": {{"7", "42", "100"}, {"1", `{"p": "\u00e9"}`, `"x"`}},
		"array":   {{"1", "2"}, {"[1, 2]", "true"}},
		"scalar":  {{"scalar"}, {"5"}},
		"signs":   {{"a&b", "a+b", "c"}, {"1", "2", "3"}},
		"large":   {{"k"}, {`["0123456789012345678901234567890", null, "0123456789012345678901234567890"]`}},
		"absent":  {},
	} {
		for _, bufferSize := range []int{1, 10000} {
			got, err := read(t, path, bufferSize)
			if err != nil || len(values(got, "state")) == 0 {
				t.Errorf("%s: no state, or %v", path, err)
			}
			expect(t, got, "record.data.key", want[0]...)
			expect(t, got, "record.data.value", want[1]...)
		}
	}
}

func TestFailedReadIsResumed(t *testing.T) {
	var requests atomic.Int64
	serve(t, `{"users": {"a": 1, "b": 2, "c": 3, "d": 4, "e": 5}, "other": {"a": 1}}`, testserver.RTDBOptions{
		Intercept: func(w http.ResponseWriter, _ *http.Request) bool {
			failure := map[int64]int{2: http.StatusServiceUnavailable, 4: http.StatusNotFound}[requests.Add(1)]
			if failure != 0 {
				w.WriteHeader(failure)
			}
			return failure != 0
		},
	})
	lastState := func(messages []message) string {
		states := values(messages, "state")
		text, _ := json.Marshal(states[len(states)-1:])
		return save(t, string(text))
	}
	first, err := read(t, "users", 2)
	if err == nil {
		t.Error("the read did not fail")
	}
	expect(t, first, "record.data.key", "a", "b", "c", "d")
	expect(t, first, "log.level", "WARN")
	expect(t, first, status, "STARTED", "RUNNING", "INCOMPLETE")
	expect(t, first, "trace.error.failure_type", "config_error")

	second, _ := read(t, "users", 2, "--state", lastState(first))
	expect(t, second, "record.data.key", "e")
	other, _ := read(t, "other", 2, "--state", lastState(first))
	expect(t, other, "record.data.key", "a")
	for _, state := range []string{lastState(second), save(t, "{}"), save(t, "[]")} {
		again, _ := read(t, "users", 2, "--state", state)
		expect(t, again, "record.data.key", "a", "b", "c", "d", "e")
	}
}

func TestStreamThatIsGoneDoesNotFailTheOther(t *testing.T) {
	serve(t, `{"users": {"a": 1}}`, testserver.RTDBOptions{})
	catalog := save(t, `{"streams": [{"stream": {"name": "old"}}, {"stream": {"name": "users", "namespace": null}}]}`)
	got, _ := run(t, "read", "--config", config(t, testserver.RTDBName, "users", 1), "--catalog", catalog)
	expect(t, got, "record.stream", "users")
	expect(t, got, status, "INCOMPLETE", "STARTED", "RUNNING", "COMPLETE")
}
