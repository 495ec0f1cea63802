package main

import (
	"fmt"

	"github.com/decant/decant/internal/testserver"
)

var toMySQL = destination{"mysql", func(b *bench) testserver.SQL { return mysqlDatabase(b, true) }, exportMySQL}

func init() {
	// A default server refuses LOAD DATA LOCAL, so decant must make do with INSERT. The floor is the same.
	toDefault := destination{"mysql-default", func(b *bench) testserver.SQL { return mysqlDatabase(b, false) }, exportMySQL}
	for _, w := range []workload{flat, orders} {
		registerPair(w, "mongodb", fromMongo, toMySQL)
		registerPair(w, "mongodb", fromMongo, toDefault)
	}
}

var mysqlServer = testserver.Shared(func(t testserver.TB) *testserver.MySQLServer {
	return testserver.StartMySQL(t, testserver.MySQLOptions{
		Durable: true, Args: []string{"--innodb-buffer-pool-size=1G", "--innodb-redo-log-capacity=2G", "--secure-file-priv="},
	})
})

func mysqlDatabase(b *bench, localInfile bool) testserver.SQL {
	db := mysqlServer(b).Database(b)
	db.Exec(b, fmt.Sprint("SET GLOBAL local_infile = ", localInfile))
	return db
}

const mysqlTables = `SELECT concat('"', table_name, '"'), concat('CREATE TABLE "', table_name, '" LIKE "', table_schema, '"."', table_name, '"'), ''
FROM information_schema.tables WHERE table_schema = database() AND table_name NOT LIKE '\_decant%'`

// exportMySQL loads by LOAD DATA from files of the server's own, in the order of the primary key.
func exportMySQL(b *bench, filled testserver.SQL) func(testserver.SQL) sample {
	tables := saveTables(b, filled, mysqlTables)
	for _, table := range tables {
		filled.Exec(b, fmt.Sprintf("SELECT * FROM %s INTO OUTFILE '%s'", table.name, table.path))
	}
	return func(empty testserver.SQL) sample {
		return timed(func() {
			for _, table := range tables {
				empty.Exec(b, table.create, fmt.Sprintf("LOAD DATA INFILE '%s' INTO TABLE %s", table.path, table.name))
			}
		})
	}
}
