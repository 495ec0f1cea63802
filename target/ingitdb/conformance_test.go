package ingitdb

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/decant/decant/target/targettest"
)

func TestConformance(t *testing.T) {
	targettest.Run(t, targettest.Fixture{NoSnapshots: true, FileKeys: true, NoTables: true, New: func(t *testing.T) targettest.Subject {
		dir := t.TempDir()
		return targettest.Subject{Target: New(dir, Options{}), Obstruct: func(collection string) func() {
			place, aside := filepath.Join(dir, collection), filepath.Join(t.TempDir(), "aside")
			must(t, os.Rename(place, aside))
			must(t, os.WriteFile(place, nil, 0o600))
			return func() {
				must(t, os.Remove(place))
				must(t, os.Rename(aside, place))
			}
		}}
	}})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
