package cli_test

import (
	"testing"

	"github.com/decant/decant/internal/scripttest"
	"github.com/decant/decant/internal/testserver"
)

func TestCommands(t *testing.T) {
	scripttest.Run(t, "testdata/command", testserver.SQLTarget{Dialect: testserver.SQLite, New: testserver.NewSQLite}, nil)
}

func TestMappings(t *testing.T) {
	for _, target := range testserver.SQLTargets {
		t.Run(string(target.Dialect), func(t *testing.T) { scripttest.Run(t, "testdata/mapping", target, nil) })
	}
}
