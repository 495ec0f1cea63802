package main

import (
	"os"
	"path/filepath"

	"github.com/decant/decant/internal/mask"
	"github.com/decant/decant/internal/testserver"
)

func init() { register("mapping/orders/masks-and-expression", masksAndExpression) }

// maskedOrders gives the inferred tables, and one more column.
const maskedOrders = `format: decant/v1
collections:
  orders:
    mask:
      customer.email: hash
      customer.address.street: partial
    new_fields: add
    columns:
      label: {expr: 'upper(status) + " / " + customer.address.city', type: text}
`

func masksAndExpression(b *bench) {
	file := filepath.Join(testserver.Dir(b), "decant.yaml")
	b.must(os.WriteFile(file, []byte(maskedOrders), 0o600))
	b.must(os.Setenv(mask.KeyVariable, "a key for the benchmark"))
	plain := fromMongo(b, orders)
	mapped := plain
	mapped.flags = []string{"--map", file}
	s := b.measure(b.firstCopy(mapped, toPostgres), b.firstCopy(plain, toPostgres))
	b.report(within(s[0], "the same copy with no mapping", s[1], 1.3))
}
