package purrito

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/decant/decant/internal/scripttest"
	"github.com/decant/decant/internal/testserver"
)

func TestCommand(t *testing.T) { runScripts(t, "testdata/command", "") }

func TestManualsOwnFiles(t *testing.T) {
	runScripts(t, "testdata/manual", testserver.Data(t, "mapping-files"))
}

// runScripts gives each script decant under the name purrito, the address of a MongoDB $SERVER with no database,
// and the time that it $STARTED, in a zone that is not UTC.
func runScripts(t *testing.T, dir, data string) {
	t.Parallel()
	zone, err := time.LoadLocation("Asia/Tokyo")
	bin := t.TempDir()
	if err = errors.Join(err, os.Symlink(testserver.Binary(t), filepath.Join(bin, "purrito"))); err != nil {
		t.Fatal(err)
	}
	server := strings.TrimSuffix(testserver.SharedMongo(t).URL(""), "/")
	postgres := testserver.SQLTarget{Dialect: testserver.PostgreSQL, New: testserver.SharedPostgres(t).Database}
	scripttest.Run(t, dir, postgres, func(env *testscript.Env) error {
		env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
		env.Setenv("SERVER", server)
		env.Setenv("DATA", data)
		env.Setenv("TZ", zone.String())
		env.Setenv("STARTED", time.Now().In(zone).Format("02-01-06T15:04:05"))
		return nil
	})
}
