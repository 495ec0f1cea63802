package main

import (
	"os"
	"path/filepath"

	"github.com/decant/decant/internal/mask"
	"github.com/decant/decant/internal/testserver"
)

func init() {
	register("mapping/orders/masks-and-expression", masksAndExpression)
	register("mapping/orders/change", changeOfMapping)
}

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

// labelledOrders only adds that column.
const labelledOrders = `format: decant/v1
collections:
  orders:
    new_fields: add
    columns:
      label: {expr: 'upper(status) + " / " + customer.address.city', type: text}
`

// maskedItems reaches the largest table.
const maskedItems = `format: decant/v1
collections:
  orders:
    mask:
      items.title: hash
`

// mappedBy returns a source with a mapping.
func (b *bench) mappedBy(from origin, text string) origin {
	file := filepath.Join(testserver.Dir(b), "decant.yaml")
	b.must(os.WriteFile(file, []byte(text), 0o600))
	b.must(os.Setenv(mask.KeyVariable, "a key for the benchmark"))
	from.flags = []string{"--map", file}
	return from
}

// changeOfMapping times the sync that gives a whole mirror a new column or new masks.
func changeOfMapping(b *bench) {
	plain := fromMongo(b, orders)
	change := func(text string) contender {
		return func() sample {
			db := toPostgres.fresh(b)
			b.copyInto(plain, db)
			return b.copyInto(b.mappedBy(plain, text), db)
		}
	}
	s := b.measure(b.firstCopy(plain, toPostgres), change(labelledOrders), change(maskedOrders), change(maskedItems))
	b.report(beside(s[1], "first copy", s[0]).as("new column"))
	b.report(beside(s[2], "first copy", s[0]).as("new masks"))
	b.report(beside(s[3], "first copy", s[0]).as("mask on items"))
}

func masksAndExpression(b *bench) {
	plain := fromMongo(b, orders)
	mapped := b.mappedBy(plain, maskedOrders)
	s := b.measure(b.firstCopy(mapped, toPostgres), b.firstCopy(plain, toPostgres))
	b.report(within(s[0], "the same copy with no mapping", s[1], 1.3))
}
