// Command mongodb mirrors a MongoDB database into a SQLite file with the library. It links no Google or Temporal SDK.
package main

import (
	"context"
	"log"
	"os"

	"github.com/decant/decant"
	"github.com/decant/decant/source/mongodb"
	"github.com/decant/decant/target/sqlite"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: mongodb mongodb://HOST/DATABASE FILE.db")
	}
	if err := mirror(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func mirror(ctx context.Context, address, file string) error {
	from, err := mongodb.Open(ctx, address)
	if err != nil {
		return err
	}
	defer from.Close()
	result, err := decant.Sync(ctx, from, sqlite.New(file), decant.Options{})
	for _, c := range result.Collections {
		log.Printf("%s: %d read, %d rejected", c.Name, c.Documents, c.Rejects)
	}
	return err
}
