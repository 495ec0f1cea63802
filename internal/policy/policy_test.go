package policy

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target/ingitdb"
)

const header = "format: " + Format + "\n"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(Report{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
}

func planOf(t *testing.T, text string, request Request) (*Plan, error) {
	t.Helper()
	dir := t.TempDir()
	writeFiles(t, dir, map[string]string{"policy.yaml": text})
	p, err := Read(filepath.Join(dir, "policy.yaml"))
	if err != nil {
		return nil, err
	}
	return p.Plan(request)
}

func teamDefinitions(t *testing.T) *ingitdb.Definitions {
	t.Helper()
	definitions, err := ingitdb.LoadDefinitions("testdata/definitions")
	must(t, err)
	return definitions
}

func TestFaultyPolicies(t *testing.T) {
	definitions := teamDefinitions(t)
	for text, want := range map[string]string{
		"":                                            "policy.yaml",
		"copy: [teams]":                               "starts with the line `format: " + Format,
		"format: datatug-mirror-policy/v2":            "starts with the line",
		header + "masks: {}":                          `policy.yaml:2: unknown key "masks"; did you mean "mask"?`,
		header + "copy: teams":                        "policy.yaml:2: expected a list",
		header + "copy: [teams]\ncopy: [cards]":       "already defined",
		header + "copy: [teams]\n---\n" + header:      "policy.yaml",
		header:                                        "nothing is left to copy",
		header + "copy: [team]":                       `copy: "team" is not defined`,
		header + "copy: [teams]\nexclude: [x]":        `exclude: "x" is not defined`,
		header + "copy: [teams, teams]":               "named twice",
		header + "copy: [teams]\nexclude: [teams]":    "both copy and exclude",
		header + "copy: [cards]\nmask: {teams: [a]}":  `mask: "teams" must be listed in copy`,
		header + "copy: [teams]\nmask: {teams: }":     "at least one field",
		header + "copy: [cards]\npaths: {teams: [a]}": `paths: "teams" must be listed in copy`,
		header + "copy: [teams]\npaths: {teams: []}":  "at least one path",

		header + "copy: [teams/ext]\npaths: {teams/ext: [teams/*/ex]}":   "write it like teams/*/ext/*",
		header + "copy: [teams/ext]\npaths: {teams/ext: [teams/*]}":      "does not lead to this collection",
		header + "copy: [teams/ext]\npaths: {teams/ext: [teams//ext]}":   "an id is empty",
		header + "copy: [teams/ext]\npaths: {teams/ext: [teams/a*/ext]}": "a whole id",
	} {
		if _, err := planOf(t, text, Request{Definitions: definitions}); !errors.Is(err, fault.ErrUsage) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestMaskPaths(t *testing.T) {
	definitions := teamDefinitions(t)
	for path, want := range map[string]string{
		"owner": "redact", "age": "redact", "members.*.phone": "redact", "labels.0": "redact", "labels": "redact", "settings.theme": "redact",
		"blob": "stars", "born": "stars", "visits.*": "stars",
		"ownr":               `"ownr" is not a column; did you mean "owner"?`,
		"*":                  "not a column",
		"$ID":                "ids cannot be masked",
		"a..b":               "not a path of fields",
		"owner.first":        "has no fields",
		"labels.first":       "is a list",
		"blob.phone":         "is untyped",
		"settings.theme.hue": "is untyped",
		"rank":               "the column is required",
		"scores.*":           "become null",
		"kind":               "has an enum",
		"code":               "a length",
		"mail":               "a format or a foreign key",
		"team":               "a format or a foreign key",
	} {
		plan, err := planOf(t, header+"copy: [cards]\nmask: {cards: ['"+path+"']}", Request{Definitions: definitions})
		switch {
		case err == nil:
			equal(t, path, string(plan.Mapping.Collections[0].Masks[0].Method), want)
		case !errors.Is(err, fault.ErrUsage) || !strings.Contains(err.Error(), want):
			t.Errorf("%s gave %v, want %q", path, err, want)
		}
	}
}

func TestWithoutDefinitionsAMaskMustMatch(t *testing.T) {
	plan, err := planOf(t, header+"copy: [a]\nmask: {a: [_id.x]}", Request{})
	must(t, err)
	equal(t, "masks", plan.Mapping.Collections[0].Masks, []mapping.Mask{{Path: []string{"_id_", "x"}, Method: mapping.Redact}})
}

func TestSelection(t *testing.T) {
	text := header + "copy: [teams, teams/ext, teams/ext/events, cards]\nexclude: [secrets]\npaths: {teams/ext: [teams/*/ext/calendar]}"
	for _, c := range []struct {
		only       []string
		path, want string
	}{
		{nil, "", "cards teams teams/ext teams/ext/events"},
		{[]string{"teams"}, "", "teams"},
		{[]string{"teams/ext/**", "cards"}, "", "cards teams/ext teams/ext/events"},
		{nil, "teams/red/ext/chat", "teams/ext/events"},
		{[]string{"secrets"}, "", "excludes"},
		{[]string{"notes"}, "", "does not copy"},
		{nil, "secrets/1", "nothing is left to copy"},
	} {
		plan, err := planOf(t, text, Request{Definitions: teamDefinitions(t), Only: c.only, Path: c.path})
		if err == nil {
			equal(t, c.want, strings.Join(plan.Only, " "), c.want)
		} else if !errors.Is(err, fault.ErrUsage) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v under %q gave %v", c.only, c.path, err)
		}
	}
}

func TestFoldersAreRelativeToThePolicy(t *testing.T) {
	dir := t.TempDir()
	writeFiles(t, dir, map[string]string{"p/a.yaml": "\uFEFF" + header + "definitions: ../d\r\noutput: /srv/out\r\n", "p/nightly.yaml": header})
	a, err := Read(filepath.Join(dir, "p/a.yaml"))
	must(t, err)
	nightly, err := Read(filepath.Join(dir, "p/nightly.yaml"))
	must(t, err)
	equal(t, "folders", []string{a.Definitions, a.Output, nightly.Output}, []string{filepath.Join(dir, "d"), "/srv/out", "data/nightly"})
}
