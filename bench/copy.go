package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/decant/decant/internal/testserver"
)

func init() {
	register("copy/flat/mongodb-postgres", flatToPostgres)
	register("copy/orders/mongodb-postgres", ordersToPostgres)
	for _, w := range []workload{flat, orders} {
		registerPair(w, "mongodb", fromMongo, toSQLite)
		for _, to := range []destination{toPostgres, toSQLite} {
			registerPair(w, "bson", fromBSON, to)
			registerPair(w, "json", fromJSON, to)
		}
	}
	register("copy/small/json-sqlite", smallFile)
	register("growth/flat/mongodb-postgres", tenfold)
}

// registerPair adds the first copy of a workload, held to its floor.
func registerPair(w workload, source string, from func(*bench, workload) origin, to destination) {
	register(fmt.Sprintf("copy/%s/%s-%s", w.name, source, to.name), func(b *bench) { b.report(b.againstFloor(from(b, w), to)) })
}

const baselineName = "mongoexport to psql"

// nearFloor is the goal that applies where the floor itself is short of the stated one.
const nearFloor = 1.1

func flatToPostgres(b *bench) {
	const goal = 4.7
	from := fromMongo(b, flat)
	s := b.measure(b.firstCopy(from, toPostgres), baseline(b, flat, from, flatColumns),
		flatLoop(b, flat, loop{natural, true}), flatLoop(b, flat, loop{order: natural}), flatLoop(b, flat, loop{order: byKey}))
	got, base := s[0], s[1]
	b.report(faster(got, baselineName, base, goal))
	b.report(floorResult(got, "resumable loop", s[2], base, goal))
	b.report(beside(got, fmt.Sprintf("bare loop (%.2fx speed)", ratioOf(base, s[3])), s[3]).as("no checkpoint"))
	b.report(beside(got, "bare loop through the _id index", s[4]).as("by key"))
	b.report(lean(got))
}

func ordersToPostgres(b *bench) {
	const goal = 4
	from := fromMongo(b, orders)
	s := b.measure(b.firstCopy(from, toPostgres), baseline(b, orders, from, orderColumns), b.bulkLoad(from, toPostgres))
	b.report(faster(s[0], baselineName, s[1], goal))
	b.report(floorResult(s[0], "bulk load", s[2], s[1], goal))
	b.report(lean(s[0]))
}

func floorResult(got sample, name string, floor, base sample, goal float64) result {
	name = fmt.Sprintf("%s (%.2fx speed)", name, ratioOf(base, floor))
	if ratioOf(base, floor) < goal {
		return within(got, name, floor, nearFloor).as("floor")
	}
	return beside(got, name, floor).as("floor")
}

// The baseline's tables, as field and type. Arrays stay JSON.
const (
	flatColumns = `_id text, userName text, email text, city text, status text, age bigint, visits bigint, score float8, ` +
		`active boolean, createdAt timestamptz, lastSeenAt timestamptz, bio text`
	orderColumns = `_id text, number bigint, status text, placedAt timestamptz, total float8, customer.name text, customer.email text, ` +
		`customer.address.street text, customer.address.city text, customer.address.zip text, items jsonb, tags jsonb, note text`
)

const baselineScript = `set -o pipefail
"$1" --quiet --uri "$2" --collection "$3" --type csv --noHeaderLine --fields "$4" |
	"$5" --no-psqlrc --quiet --set ON_ERROR_STOP=1 "$6" -c "$7" -c '\copy baseline FROM pstdin CSV' -c 'ALTER TABLE baseline ADD PRIMARY KEY (_id)'`

// baseline pipes mongoexport into psql.
func baseline(b *bench, w workload, from origin, columns string) contender {
	export, psql := testserver.Program(b, "mongoexport"), testserver.PostgresProgram(b, "psql")
	var fields []string
	for column := range strings.SplitSeq(columns, ", ") {
		fields = append(fields, strings.Fields(column)[0])
	}
	create := "CREATE TABLE baseline (" + strings.ReplaceAll(columns, ".", "_") + ")"
	return func() sample {
		db := toPostgres.fresh(b)
		usage, _ := b.command("bash", "-c", baselineScript, "baseline", export, from.address, w.name, strings.Join(fields, ","), psql, db.Address, create)
		b.wantRows(db, "baseline", from.documents)
		return usage
	}
}

func (b *bench) wantRows(db testserver.SQL, table string, want int) {
	var got int
	b.must(db.DB.QueryRowContext(b.ctx, "SELECT count(*) FROM "+table).Scan(&got))
	if got != want {
		b.Fatalf("%s has %d rows, not %d", table, got, want)
	}
}

var thousandOrders = workload{name: "orders", count: 1000, fixed: true, build: order}

func smallFile(b *bench) {
	b.report(under(b.measure(b.firstCopy(fromJSON(b, thousandOrders), toSQLite))[0], 150*time.Millisecond))
}

func tenfold(b *bench) {
	large := flat
	large.count *= 10
	s := b.measure(b.firstCopy(fromMongo(b, large), toPostgres), b.firstCopy(fromMongo(b, flat), toPostgres),
		flatLoop(b, large, loop{natural, true}), flatLoop(b, flat, loop{natural, true}))
	b.report(within(s[0], "a tenth of the documents", s[1], 11))
	b.report(beside(s[0], fmt.Sprintf("resumable loop (grows %.2fx)", ratioOf(s[2], s[3])), s[2]).as("floor"))
	memory := lean(s[0])
	memory.against = "a tenth of the documents, " + megabytes(s[1].Peak)
	memory.ratio = fmt.Sprintf("%.2fx memory", float64(s[0].Peak)/float64(s[1].Peak))
	b.report(memory)
}
