package postgres_test

import (
	"testing"

	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/target/postgres"
	"github.com/decant/decant/target/targettest"
)

func TestConformance(t *testing.T) {
	targettest.Run(t, targettest.Fixture{New: func(t *testing.T) targettest.Subject {
		db := testserver.SharedPostgres(t).Database(t)
		return targettest.SQL(t, postgres.New(db.Address, ""), db.DB)
	}})
}
