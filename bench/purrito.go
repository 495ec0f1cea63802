package main

import (
	"os"
	"path/filepath"

	"github.com/decant/decant/internal/testserver"
)

func init() { register("purrito/flat/mongodb-postgres", flatThroughPurrito) }

// flatMap maps every field of flat to one of Purrito's five types.
const flatMap = `bench:
  flat:
    :columns:
    - id:
      :source: _id
      :type: TEXT
    - userName: TEXT
    - email: TEXT
    - city: TEXT
    - status: TEXT
    - age: DOUBLE PRECISION
    - visits: JSONB
    - score: DOUBLE PRECISION
    - active: BOOLEAN
    - createdAt: TIMESTAMP
    - lastSeenAt: TIMESTAMP
    - bio: TEXT
    :meta:
      :table: flat
`

func flatThroughPurrito(b *bench) {
	file := filepath.Join(testserver.Dir(b), "collections.yml")
	b.must(os.WriteFile(file, []byte(flatMap), 0o600))
	from := fromMongo(b, flat)
	source, _ := flat.database(b)
	purrito := func(flags ...string) contender {
		args := append([]string{"purrito", "-cf", file, "-mdb", from.address, "-n", source.Name()}, flags...)
		return func() sample {
			db := toPostgres.fresh(b)
			usage, _ := b.decant(append(args, "-pg", db.Address)...)
			b.wantRows(db, "flat", from.documents)
			return usage
		}
	}
	s := b.measure(b.firstCopy(from, toPostgres), purrito(), purrito("-ex"))
	b.report(within(s[1], "decant sync", s[0], 1.2))
	b.report(beside(s[2], "decant sync", s[0]).as("with -ex"))
}
