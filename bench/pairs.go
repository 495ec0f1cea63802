package main

// sources makes an origin of about as many documents as a workload has.
var sources = map[string]func(*bench, workload) origin{
	"mongodb": fromMongo, "bson": fromBSON, "json": fromJSON, "firestore": fromFirestore, "rtdb-export": fromExport, "rtdb-rest": fromREST,
	"bigtable": func(b *bench, w workload) origin { return fromBigtable(b, w.count/visitorEvents) },
}

// fewFlat is for files, which take far longer than rows.
var fewFlat = workload{name: flat.name, count: 20_000, build: flat.build}

// Every source goes to every target at a small size, where starting and ending weigh more than in the copy rows.
func init() {
	for name, from := range sources {
		for _, to := range []destination{toPostgres, toMySQL, toSQLite, toFiles} {
			w := smallFlat
			if to.name == toFiles.name {
				w = fewFlat
			}
			register("pair/"+name+"/"+to.name, func(b *bench) { b.report(b.againstFloor(from(b, w), to)) })
		}
	}
}
