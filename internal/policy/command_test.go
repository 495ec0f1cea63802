package policy

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/decant/decant/internal/firetest"
	"github.com/decant/decant/internal/testserver"
)

type fields = firetest.Fields

// project is a folder in which the command runs against one database.
type project struct {
	*testing.T
	db  *firetest.Database
	dir string
}

// newProject has the test's definitions and a policy.yaml, whose output is the folder out.
func newProject(t *testing.T, policy string, documents map[string]fields) project {
	t.Helper()
	p := project{t, firetest.New(t, documents), t.TempDir()}
	must(t, os.CopyFS(p.at("definitions"), os.DirFS("testdata/definitions")))
	p.setPolicy(policy)
	return p
}

func (p project) at(name string) string { return filepath.Join(p.dir, name) }

func (p project) setPolicy(text string) {
	writeFiles(p.T, p.dir, map[string]string{"policy.yaml": header + "definitions: definitions\noutput: out\n" + text})
}

// run runs the command, checks its exit code, and returns its standard output and all its output.
func (p project) run(code int, args ...string) (stdout []byte, all string) {
	p.Helper()
	var out, errs bytes.Buffer
	command := exec.CommandContext(p.Context(), testserver.Binary(p), args...)
	command.Dir, command.Stdout, command.Stderr = p.dir, &out, &errs
	command.Env = append(os.Environ(), "FIRESTORE_EMULATOR_HOST="+p.db.Host)
	var exit *exec.ExitError
	if err := command.Run(); !errors.As(err, &exit) {
		must(p.T, err)
	}
	if got := command.ProcessState.ExitCode(); got != code {
		p.Fatalf("%q ended with %d, want %d:\n%s%s", args, got, code, &out, &errs)
	}
	return out.Bytes(), out.String() + errs.String()
}

// says runs the command and wants a text in its output.
func (p project) says(code int, want string, args ...string) {
	p.Helper()
	if _, all := p.run(code, args...); !strings.Contains(all, want) {
		p.Errorf("%q does not say %q:\n%s", args, want, all)
	}
}

// mirror syncs by the policy, and returns the report.
func (p project) mirror(code int, args ...string) (r Report) {
	p.Helper()
	stdout, _ := p.run(code, append([]string{"sync", p.db.Address, "--policy", "policy.yaml", "--json"}, args...)...)
	must(p.T, json.Unmarshal(stdout, &r))
	return r
}

func (r Report) of(name string) Collection {
	return r.Collections[slices.IndexFunc(r.Collections, func(c Collection) bool { return c.Collection == name })]
}

// readTree returns the files of a folder, but for those below the named folders of its top.
func readTree(t *testing.T, dir string, without ...string) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if slices.Contains(without, name) {
			return fs.SkipDir
		}
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(text)
		return err
	}))
	return files
}

// database returns the files of an output that inGitDB reads.
func (p project) database(dir string) map[string]string {
	p.Helper()
	return readTree(p.T, p.at(dir), ".decant", ".datatug-mirror")
}

// records returns the record files of the folder out.
func (p project) records() map[string]string {
	p.Helper()
	files := p.database("out")
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.Contains(name, ".collection/") || name[0] == '.' })
	return files
}

func (p project) recordNames() []string { return slices.Sorted(maps.Keys(p.records())) }

// hides checks that no file of the project holds a text.
func (p project) hides(secret string) {
	p.Helper()
	for name, text := range readTree(p.T, p.dir) {
		if strings.Contains(text, secret) {
			p.Errorf("%s holds %q", name, secret)
		}
	}
}

// query returns a row of text for each row of a query of one column.
func query(t *testing.T, db testserver.SQL, text string) (list []string) {
	t.Helper()
	rows, err := db.DB.QueryContext(t.Context(), text)
	must(t, err)
	defer rows.Close()
	for rows.Next() {
		list = append(list, "")
		must(t, rows.Scan(&list[len(list)-1]))
	}
	must(t, rows.Err())
	return list
}
