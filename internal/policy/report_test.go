package policy

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/decant/decant/internal/firetest"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/target/ingitdb"
)

const teamPolicy = `copy: [teams, teams/ext, teams/ext/events]
exclude: [secrets]
paths:
  teams/ext/events: [teams/*/ext/calendar/events]
mask:
  teams: [email, founded, budget, notes, members.*.phone]
`

func teamDocuments() map[string]fields {
	return map[string]fields{
		"teams/red": {
			"name": "Red", "email": "hush@example.org", "founded": time.Unix(1e9, 0), "budget": 7, "notes": []any{"hush"},
			"members": fields{"ann": fields{"phone": "hush 1", "role": "keeper"}},
		},
		"teams/red/ext/calendar":           {"enabled": true},
		"teams/red/ext/calendar/events/e1": {"title": "Final", "team": "red"},
		"teams/red/ext/chat/events/e1":     {"title": "hush"},
		"teams/red/events/e1":              {"title": "hush"},
		"teams/gone/ext/calendar":          {"enabled": false},
		"secrets/1":                        {"n": "hush"},
		"notes/1":                          {"n": "hush"},
		"stray/1":                          {"n": "hush"},
	}
}

func TestPolicyIntoFiles(t *testing.T) {
	p := newProject(t, teamPolicy, teamDocuments())
	got := p.mirror(0)
	undeclared := func(name string) Collection {
		return Collection{Collection: name, Action: Undeclared, Note: "add it to copy or exclude"}
	}
	equal(t, "the report", got, Report{
		Format: "datatug-mirror-report/v1", Source: p.db.Address, Complete: true, Reads: 7, MaxReads: 10_000, Records: 4,
		SourceIdentity: &ingitdb.Firestore{Project: p.db.Project, Database: "(default)", Emulator: p.db.Host},
		Collections: []Collection{
			undeclared("cards"), undeclared("notes"), {Collection: "secrets", Action: Exclude}, undeclared("sheets"),
			{
				Collection: "teams", Action: Mask, Selected: true, Query: "collection teams", Records: 1, Complete: true,
				Masked: []string{"email", "founded", "budget", "notes", "members.*.phone"},
			},
			{Collection: "teams/ext", Action: Copy, Selected: true, Query: "collection group ext under teams", Records: 2, BelowMissingParent: 1, Complete: true},
			{
				Collection: "teams/ext/events", Action: Copy, Selected: true, Query: "collection group events under teams", Records: 1,
				OtherParents: 1, OtherParentPaths: []string{"teams/*/ext/chat/events/*"}, Complete: true,
			},
		},
		UndefinedRootCollections: []string{"stray"},
		Outside:                  []Outside{{Collection: "teams/events", Documents: 1}},
	})
	equal(t, "records", p.records(), map[string]string{
		"teams/$records/red.yaml": `"email": "***"
"founded": "***"
"members":
  "ann":
    "phone": "***"
    "role": "keeper"
"name": "Red"
"notes": "***"
`,
		"teams/$records/red/ext/$records/calendar.json":               "{\n  \"enabled\": true\n}\n",
		"teams/$records/gone/ext/$records/calendar.json":              "{\n  \"enabled\": false\n}\n",
		"teams/$records/red/ext/$records/calendar/events/events.yaml": "\"e1\":\n  \"team\": \"red\"\n  \"title\": \"Final\"\n",
	})
	p.hides("hush")

	var saved Report
	must(t, json.Unmarshal([]byte(readTree(t, p.at("out"))[".datatug-mirror/report.json"]), &saved))
	equal(t, "the saved report", saved, got)
	before, err := os.Stat(p.at("out/teams/$records/red.yaml"))
	must(t, err)
	equal(t, "the report of a second run", p.mirror(0), got)
	after, err := os.Stat(p.at("out/teams/$records/red.yaml"))
	must(t, err)
	equal(t, "an unchanged file is untouched", os.SameFile(before, after), true)

	p.says(0, "the policy does not name them: cards, notes, sheets", "sync", p.db.Address, "--policy", "policy.yaml")
	p.says(2, "--policy or --definitions", "sync", p.db.Address, "ingitdb://out")
	p.says(0, "teams/ext/events", "status", "ingitdb://out")
	p.run(0, "verify", p.db.Address, "ingitdb://out")
}

func TestReportKeepsItsFieldNames(t *testing.T) {
	const text = `{"format":"f","source":"s","source_identity":{"project":"p","database":"d","emulator":"e"},"under":"u","dry_run":true,"complete":true,` +
		`"budget_reached":true,"resumed":true,"read_time":"t","incomplete":["i"],"reads":1,"reads_total":2,"max_reads":3,"records":4,` +
		`"collections":[{"collection":"c","action":"copy","selected":true,"note":"n","query":"q","count":0,"count_at_least":true,"records":1,"rejected":2,` +
		`"masked_fields":["m"],"below_missing_parent":3,"other_parents":4,"other_parent_paths":["o"],"not_copied_id_too_long":5,"resumed":true,"complete":true}],` +
		`"rejected":[{"path":"p","collection":"c","reasons":["r"],"fields":["f"]}],"undefined_root_collections":["u"],` +
		`"read_outside_selection":[{"collection":"c","defined":true,"documents":1}],"stale_record_files":["s"],"pruned_record_files":["p"],"validation_errors":["v"]}`
	var r Report
	must(t, json.Unmarshal([]byte(text), &r))
	again, err := json.Marshal(r)
	must(t, err)
	equal(t, "the report", string(again), text)
}

func TestPolicyGovernsSQL(t *testing.T) {
	testserver.EachSQL(t, func(t *testing.T, db testserver.SQL) {
		p := newProject(t, teamPolicy, teamDocuments())
		equal(t, "below a missing parent", p.mirror(0, db.Address).of("teams/ext").BelowMissingParent, 1)
		equal(t, "teams", query(t, db, `SELECT _id || email || members_ann_phone || members_ann_role FROM teams`), []string{"red******keeper"})
		events := `SELECT _path FROM teams__ext__events`
		equal(t, "events", query(t, db, events), []string{"teams/red/ext/calendar/events/e1"})

		p.db.Delete(t, "teams/red/ext/calendar/events/e1")
		equal(t, "stale", p.mirror(0, db.Address).Stale, []string{"teams/red/ext/calendar/events/e1"})
		equal(t, "events kept", len(query(t, db, events)), 1)
		p.mirror(0, db.Address, "--prune")
		p.run(0, "sync", p.db.Address, db.Address) // the paths and masks hold without the file
		equal(t, "events pruned", query(t, db, events), nil)
		equal(t, "still masked", query(t, db, `SELECT email FROM teams`), []string{"***"})
	})
}

func TestRejections(t *testing.T) {
	p := newProject(t, "copy: [teams]\nmask: {teams: [email]}", map[string]fields{"teams/a": {"name": "A"}, "teams/b": {"name": "B"}})
	p.mirror(0)
	p.db.Put(t, map[string]fields{
		"teams/b": {"budget": "exposed1", "email": "hush", "exposed2@example.org": 1}, "teams/c": {"name": "C", "exposed2@example.org": 2}, "teams/A": {"name": "A"},
	})
	r := p.mirror(3, "--prune")
	fingerprint := r.Rejected[2].Reasons[0]
	if !strings.HasPrefix(fingerprint, "undeclared fields: 1 (fingerprint ") || !strings.Contains(r.Rejected[0].Reasons[0], "only in case") {
		t.Errorf("got %v", r.Rejected)
	}
	equal(t, "a rejection", r.Rejected[1], Rejection{
		Path: "teams/b", Collection: "teams", Fields: []string{"budget", "name"},
		Reasons: []string{`"budget" is not of the type int`, `"name" is required`, fingerprint},
	})
	equal(t, "counts", []int64{r.Records, r.of("teams").Rejected}, []int64{1, 3})
	equal(t, "reasons", r.Incomplete, []string{"teams: 3 rejected"})
	equal(t, "the old file stays", p.recordNames(), []string{"teams/$records/a.yaml", "teams/$records/b.yaml"})
	p.hides("exposed")

	p.says(3, "in clear", "sync", p.db.Address, "--policy", "policy.yaml", "--keep-rejected")
	const kept = ".datatug-mirror/rejected/teams/b.json"
	equal(t, "kept", readTree(t, p.at("out"))[kept], "{\n  \"budget\": \"exposed1\",\n  \"email\": \"***\",\n  \"exposed2@example.org\": 1\n}\n")
	p.db.Delete(t, "teams/A", "teams/b", "teams/c")
	p.mirror(0)
	p.hides("exposed")
}

func TestLongIDs(t *testing.T) {
	long := strings.Repeat("é", 60)
	p := newProject(t, "copy: [notes, teams/ext/events]", map[string]fields{
		"notes/a": {}, "notes/" + long: {}, "notes/ü": {}, "teams/t/ext/x/events/" + strings.Repeat(long, 12): {},
	})
	stopped := p.mirror(1, "--page-size", "1")
	if stopped.Complete || !strings.Contains(stopped.Incomplete[0], "id too long for one file per record") {
		t.Errorf("got %+v", stopped)
	}
	r := p.mirror(3, "--continue-on-long-ids")
	notes := r.of("notes")
	equal(t, "notes", []any{notes.Records, notes.Rejected, notes.IDTooLong, notes.Resumed}, []any{int64(2), int64(0), int64(1), true})
	equal(t, "a key in one file may be long", r.of("teams/ext/events").Records, 1)
}

func TestUnsupportedLayoutAndValidation(t *testing.T) {
	documents := firetest.Numbered("sheets/%d", 1)
	for _, id := range []string{"1", "2", "3", "4"} {
		documents["teams/t/ext/x/events/"+id] = fields{"team": map[bool]string{true: "hush", false: "t"}[id == "2"]}
	}
	documents["teams/t"] = fields{"name": "T"}
	p := newProject(t, "copy: [sheets, teams, teams/ext/events]", documents)
	r := p.mirror(3)
	equal(t, "sheets", r.of("sheets"), Collection{Collection: "sheets", Action: Unsupported, Selected: true, Note: "its records are csv, not YAML or JSON"})
	equal(t, "validation", r.Validation, []string{
		`teams/$records/t/ext/$records/x/events/events.yaml#2: "team" names no record of teams`,
		`teams/$records/t/ext/$records/x/events: 4 records are more than max_records_count`,
	})
	equal(t, "reasons", len(r.Incomplete), 2)
	p.mirror(0, "--only", "teams")
}

func TestDryRunCounts(t *testing.T) {
	p := newProject(t, "copy: [notes]", firetest.Numbered("notes/%d", 1200))
	r := p.mirror(0, "--dry-run")
	equal(t, "a dry run", []any{r.DryRun, r.Complete, r.Reads, *r.of("notes").Count}, []any{true, true, int64(3), int64(1200)})
	r = p.mirror(3, "--dry-run", "--max-reads", "2")
	equal(t, "at the budget", []any{r.BudgetReached, r.Reads, *r.of("notes").Count, r.of("notes").CountAtLeast}, []any{true, int64(2), int64(1000), true})
	if _, err := os.Stat(p.at("out")); err == nil {
		t.Error("a dry run made its output")
	}
}

func TestBudgetResumesAndFindsStaleRecords(t *testing.T) {
	documents := firetest.Numbered("notes/%02d", 50)
	maps.Copy(documents, map[string]fields{"teams/t/ext/x/events/a b": {}, "teams/t/ext/x/events/c": {}})
	p := newProject(t, "copy: [notes, teams/ext/events]", documents)
	inRuns := func(args ...string) (last Report) {
		var total int64
		for _, code := range []int{3, 3, 0} {
			last = p.mirror(code, append(args, "--max-reads", "24", "--page-size", "7")...)
			if total += last.Reads; last.Reads > 24 || last.BudgetReached != (code == 3) || last.Complete != (code == 0) || code == 3 && last.Stale != nil {
				t.Fatalf("got %+v", last)
			}
		}
		equal(t, "resumed", []any{last.Resumed, last.of("notes").Resumed, last.ReadsTotal}, []any{true, true, total})
		return last
	}
	equal(t, "records", inRuns().Records, 52)

	p.db.Delete(t, "notes/03", "notes/48", "teams/t/ext/x/events/a b")
	stale := []string{"notes/$records/03.json", "notes/$records/48.json", "teams/$records/t/ext/$records/x/events/events.yaml#a~20b"}
	equal(t, "stale", inRuns().Stale, stale)
	equal(t, "files kept", len(p.records()), 51)
	equal(t, "pruned", inRuns("--prune").Pruned, stale)
	equal(t, "files left", len(p.records()), 49)

	p.says(3, "run the same command again", "sync", p.db.Address, "--policy", "policy.yaml", "--max-reads", "24")
	restarted := p.mirror(0, "--restart")
	equal(t, "restarted", []any{restarted.Resumed, restarted.Reads > 49}, []any{false, true})
	p.mirror(3, "--max-reads", "24")
	writeFiles(t, p.dir, map[string]string{"definitions/notes/.collection/views/all.yaml": "titles: {en: All}\n"})
	equal(t, "resumed under changed definitions", p.mirror(0).of("notes").Resumed, false)
}

func TestSnapshotHoldsOverAResumedRun(t *testing.T) {
	p := newProject(t, "copy: [notes]", firetest.Numbered("notes/%d", 9))
	first := p.mirror(3, "--snapshot", "--max-reads", "7")
	p.db.Put(t, map[string]fields{"notes/8": {"n": -1}, "notes/9": {}})
	second := p.mirror(0, "--snapshot")
	if _, err := time.Parse(time.RFC3339, first.ReadTime); err != nil || second.ReadTime != first.ReadTime {
		t.Errorf("read at %q and %q", first.ReadTime, second.ReadTime)
	}
	equal(t, "the last record", p.records()["notes/$records/8.json"], "{\n  \"n\": 8\n}\n")
	equal(t, "records", second.Records, 9)

	p.mirror(3, "--max-reads", "7")
	if mixed := p.mirror(3, "--snapshot"); !strings.Contains(mixed.Incomplete[0], "not all read at the snapshot's time") {
		t.Errorf("got %q", mixed.Incomplete)
	}
}

func TestPathAndOnlyRemoveNothingOutside(t *testing.T) {
	p := newProject(t, "copy: [teams, teams/ext, notes]", map[string]fields{
		"teams/a": {"name": "A"}, "teams/a/ext/x": {}, "teams/a/ext/y": {}, "teams/ab": {"name": "AB"}, "teams/ab/ext/x": {}, "notes/1": {},
	})
	r := p.mirror(0, "--path", "teams/a")
	equal(t, "under", []any{r.Under, r.Records, r.of("notes").Selected, r.of("teams").Query}, []any{"teams/a", int64(3), false, "document teams/a"})
	equal(t, "with descendants", p.mirror(0, "--only", "teams/**").Records, 5)
	p.mirror(0)
	p.db.Delete(t, "teams/a/ext/y", "teams/ab", "teams/ab/ext/x", "notes/1")
	equal(t, "pruned", p.mirror(0, "--path", "teams/a/ext", "--prune").Pruned, []string{"teams/$records/a/ext/$records/y.json"})
	equal(t, "files left", len(p.records()), 5)
	p.says(2, "spaces/ID", "sync", p.db.Address, "--policy", "policy.yaml", "--space", "a", "--path", "teams")
}

func TestOutputOfDbmirrorCarriesOn(t *testing.T) {
	p := newProject(t, "copy: [notes]", firetest.Numbered("notes/%d", 2))
	must(t, os.CopyFS(p.at("old"), os.DirFS(p.at("definitions"))))
	output := `{"format": "datatug-mirror-output/v1", "id_encoding": "tilde-hex/v1",
		"source": {"project": "` + p.db.Project + `", "database": "(default)", "emulator": "` + p.db.Host + `"}}`
	writeFiles(t, p.at("old"), map[string]string{
		".datatug-mirror/output.json": output, "notes/$records/0.json": "{\n  \"n\": 0\n}\n", "notes/$records/gone.json": "{}\n",
	})
	other := project{t, firetest.New(t, firetest.Numbered("notes/%d", 1)), p.dir}
	other.says(2, "mirrors another database", "sync", other.db.Address, "old", "--policy", "policy.yaml", "--prune")

	stdout, _ := p.run(0, "sync", "--schema=destination", "--from", p.db.Address, "--to", "old", "--include", "notes", "--policy", "policy.yaml", "--progress", "--json")
	var r Report
	must(t, json.Unmarshal(stdout, &r))
	equal(t, "stale", r.Stale, []string{"notes/$records/gone.json"})
	files := readTree(t, p.at("old"))
	equal(t, "output.json", files[".datatug-mirror/output.json"], output)
	equal(t, "carried on", slices.Contains(slices.Collect(maps.Keys(files)), "notes/$records/1.json"), true)
	other.run(0, "sync", other.db.Address, "old", "--policy", "policy.yaml", "--new-source")
	p.run(2, "sync", p.db.Address, "old", "--policy", "policy.yaml")
}

func TestANewMaskReachesStaleRecords(t *testing.T) {
	p := newProject(t, "copy: [teams]", map[string]fields{"teams/a": {"name": "A", "email": "hush"}, "teams/b": {"name": "B", "email": "hush"}})
	p.mirror(0)
	p.db.Delete(t, "teams/b")
	p.setPolicy("copy: [teams]\nmask: {teams: [email]}")
	equal(t, "stale", len(p.mirror(0).Stale), 1)
	p.hides("hush")
	p.setPolicy("copy: [teams]")
	p.says(2, "--allow-drop", "sync", p.db.Address, "--policy", "policy.yaml")
}

func TestUsageAndExitCodes(t *testing.T) {
	p := newProject(t, "copy: [notes]\nexclude: [secrets]", firetest.Numbered("notes/%d", 1))
	writeFiles(t, p.dir, map[string]string{"mine/letter.txt": "", "users.json": `{"_id": 1}`})
	for want, args := range map[string][]string{
		"excludes":              {"--only", "secrets"},
		"--max-reads":           {"--max-reads", "-1"},
		"--page-size":           {"--page-size", "-1"},
		"contain each other":    {"definitions/out"},
		"did not write":         {"mine"},
		"no inGitDB definition": {"--definitions", "mine"},
	} {
		p.says(2, want, append([]string{"sync", p.db.Address, "--policy", "policy.yaml"}, args...)...)
	}
	p.says(2, "needs a firestore:// source", "sync", "users.json", "--policy", "policy.yaml")
	p.says(2, "needs a firestore:// source", "sync", "users.json", "--snapshot")
	p.says(2, "needs an ingitdb:// target", "sync", "users.json", "users.db", "--keep-rejected")
	t.Setenv("HOME", p.at("home"))
	p.run(0, "sync", "users.json", "ingitdb://~/backup")
	equal(t, "files below the home folder", len(p.database("home/backup")), 3)
	writeFiles(t, p.dir, map[string]string{"map.yaml": "format: decant/v1\ncollections: {notes: {mask: {_id: redact}}}"})
	p.says(2, "_path holds it too", "sync", p.db.Address, "--map", "map.yaml")
	unreachable := project{t, &firetest.Database{Host: "127.0.0.1:" + strconv.Itoa(testserver.Port(t))}, p.dir}
	unreachable.says(4, "check the network", "sync", "firestore://demo-none", "none.db")
}

func TestSpaceAndADefinedCollectionOutsideTheSelection(t *testing.T) {
	p := newProject(t, "", map[string]fields{"spaces/a/ext/x/old/y/logs/1": {}, "spaces/a/ext/x/logs/1": {}, "spaces/ab/ext/x/logs/1": {}})
	writeFiles(t, p.dir, map[string]string{"policy.yaml": header + "copy: [spaces/ext/logs]\nexclude: [spaces/ext/old/logs]"})
	r := p.mirror(0, "--space", "a")
	equal(t, "outside", r.Outside, []Outside{{Collection: "spaces/ext/old/logs", Defined: true, Documents: 1}})
	equal(t, "the default output", p.database("data/policy")["spaces/$records/a/ext/$records/x/logs/$records/1.json"], "{}\n")
	equal(t, "records", r.Records, 1)
}
