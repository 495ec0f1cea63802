package mysql_test

import (
	"testing"

	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/target/mysql"
	"github.com/decant/decant/target/targettest"
)

func TestConformance(t *testing.T) {
	for name, server := range map[string]func(testserver.TB) *testserver.MySQLServer{"mysql": testserver.SharedMySQL, "mariadb": testserver.SharedMariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			targettest.Run(t, targettest.Fixture{New: func(t *testing.T) targettest.Subject {
				db := server(t).Database(t)
				return targettest.SQL(t, mysql.New(db.Address, ""), db.DB)
			}})
		})
	}
}
