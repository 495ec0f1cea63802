package bigtablecli

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fsouza/fake-gcs-server/fakestorage"

	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/internal/testserver/emulator"
)

const shop = `{
  "raws": {
    "em": "email",
    "ui": "user_id"
  },
  "mapped": null,
  "reversed": [
    {
      "name": "status",
      "values": {
        "1": "placed",
        "2": "paid"
      }
    }
  ]
}
`

// user runs the command in a folder that holds shop.json, against emulators.
type user struct {
	*testing.T
	dir      string
	env      []string
	bigtable *emulator.Bigtable
	input    string
}

func newUser(t *testing.T) *user {
	t.Helper()
	t.Parallel()
	storage, err := fakestorage.NewServerWithOptions(fakestorage.Options{Scheme: "http", Host: "127.0.0.1"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(storage.Stop)
	storage.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: "maps"})
	u := &user{T: t, dir: t.TempDir(), bigtable: emulator.StartBigtable(t)}
	u.env = append(os.Environ(), "BIGTABLE_EMULATOR_HOST="+u.bigtable.Host, "STORAGE_EMULATOR_HOST="+storage.URL(),
		"DECANT_MASK_KEY=a key that is long enough for a test")
	u.save("shop.json", shop)
	return u
}

func (u *user) save(name, content string) {
	u.Helper()
	if err := os.WriteFile(filepath.Join(u.dir, name), []byte(content), 0o600); err != nil {
		u.Fatal(err)
	}
}

// run checks the exit code of a command line, in which TABLE is the table's address, and that its output has each text.
func (u *user) run(exit int, line string, texts ...string) (stdout string) {
	u.Helper()
	var out, log bytes.Buffer
	cmd := exec.CommandContext(u.Context(), testserver.Binary(u), strings.Fields(strings.ReplaceAll(line, "TABLE", emulator.Address))...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = u.dir, u.env, strings.NewReader(u.input), &out, &log
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) || cmd.ProcessState.ExitCode() != exit {
		u.Fatalf("decant %s: %v, want exit code %d\n%s%s", line, err, exit, &out, &log)
	}
	for _, text := range texts {
		if !strings.Contains(out.String()+log.String(), text) {
			u.Errorf("decant %s does not say %q:\n%s%s", line, text, &out, &log)
		}
	}
	return out.String()
}

func TestPushAndPull(t *testing.T) {
	const object = " gs://maps/orders/prod/v1.json"
	u := newUser(t)
	u.save("versions.json", `{"v2": {"raws": {"ui": "uid"}}}`)
	u.run(4, "bigtable mapping pull"+object, "does not exist")
	u.run(0, "bigtable mapping push shop.json"+object)
	u.run(0, "bigtable mapping push shop.json"+object)
	u.run(2, "bigtable mapping push versions.json"+object, "versions.json#VERSION")
	u.run(2, "bigtable mapping push versions.json#v2"+object, `- raws["ui"]: "user_id"`, `+ raws["ui"]: "uid"`, "--force")
	if got := u.run(0, "bigtable mapping pull"+object); got != shop {
		t.Errorf("pulled %s", got)
	}
	u.run(0, "bigtable mapping push --force versions.json#v2"+object)
	u.run(0, "bigtable mapping pull"+object, `"ui": "uid"`)
}

func TestWriteReportsFailedLines(t *testing.T) {
	u := newUser(t)
	u.input = `{"row_key": "a", "family": "orders", "event_time": "2024-05-01T10:00:00Z", "cells": {"status": "paid"}}` + "\n{\n"
	u.run(4, "bigtable write TABLE --bigtable-mapping shop.json", "--create")
	u.run(3, "bigtable write TABLE --bigtable-mapping shop.json --create", "line 2: ", "1 written, 1 failed")
}

func TestWrongUsage(t *testing.T) {
	u := newUser(t)
	for line, text := range map[string]string{
		"bigtable wirte":                                 "wirte",
		"bigtable write TABLE":                           "--bigtable-mapping",
		"bigtable mapping pull gs://maps":                "names no object",
		"bigtable mapping push shop.json other.json":     "names no object",
		"infer TABLE --bigtable-mapping absent.json":     "absent.json",
		"infer TABLE --cells newest":                     "all or latest",
		"infer TABLE --since yesterday":                  "2024-05-01T10:00:00Z",
		"infer TABLE --since 1h --until 2024-05-01":      "time range is empty",
		"infer bigtable://project/table":                 "PROJECT/INSTANCE/TABLE",
		"infer mongodb://127.0.0.1:1/shop --prefix user": "--prefix needs a bigtable:// source",
		"bigtable write":                                 "name the ADDRESS",
	} {
		u.run(2, line, text)
	}
}
