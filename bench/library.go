package main

import (
	"github.com/decant/decant"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/dump"
	"github.com/decant/decant/source/mongodb"
	"github.com/decant/decant/target/postgres"
	"github.com/decant/decant/target/sqlite"
)

func init() {
	register("library/orders/mongodb-postgres", libraryLarge)
	register("library/small/json-sqlite", librarySmall)
}

const commandName = "the command"

// libraryLarge times each function of the library in this process, beside its command.
func libraryLarge(b *bench) {
	from, filled := fromMongo(b, orders), toPostgres.fresh(b)
	b.copyInto(from, filled)
	call := func(do func(source.Source)) sample {
		return timed(func() {
			opened, err := mongodb.Open(b.ctx, from.address)
			b.must(err)
			do(opened)
			b.must(opened.Close())
		})
	}
	sync := func(db testserver.SQL) sample {
		defer b.wantRows(db, orders.name, from.documents)
		return call(func(opened source.Source) {
			_, err := decant.Sync(b.ctx, opened, postgres.New(db.Address, ""), decant.Options{})
			b.must(err)
		})
	}
	verify := func(opened source.Source) {
		result, err := decant.Verify(b.ctx, opened, postgres.New(filled.Address, ""), decant.Options{})
		if b.must(err); !result.Equal {
			b.Fatalf("the mirror differs")
		}
	}
	infer := func(opened source.Source) {
		_, err := decant.Infer(b.ctx, opened, decant.Options{})
		b.must(err)
	}
	s := b.measure(
		func() sample { return sync(toPostgres.fresh(b)) }, b.firstCopy(from, toPostgres),
		func() sample { return sync(filled) }, b.running("sync", from.address, filled.Address),
		func() sample { return call(verify) }, b.running("verify", from.address, filled.Address),
		func() sample { return call(infer) }, b.running("infer", from.address),
	)
	for i, part := range []string{"sync", "idle sync", "verify", "infer"} {
		b.report(beside(s[2*i], commandName, s[2*i+1]).as(part))
	}
}

func librarySmall(b *bench) {
	from := fromJSON(b, thousandOrders)
	s := b.measure(func() sample {
		db := toSQLite.fresh(b)
		defer b.wantRows(db, thousandOrders.name, from.documents)
		return timed(func() {
			opened, err := dump.Open(from.address)
			b.must(err)
			_, err = decant.Sync(b.ctx, opened, sqlite.New(db.Address), decant.Options{})
			b.must(err)
			b.must(opened.Close())
		})
	}, b.firstCopy(from, toSQLite))
	b.report(beside(s[0], commandName, s[1]))
}
