package sqlite_test

import (
	"testing"

	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/target/sqlite"
	"github.com/decant/decant/target/targettest"
)

func TestConformance(t *testing.T) {
	targettest.Run(t, targettest.Fixture{New: func(t *testing.T) targettest.Subject {
		db := testserver.NewSQLite(t)
		return targettest.SQL(t, sqlite.New(db.Address), db.DB)
	}})
}
