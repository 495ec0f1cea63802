package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// The reference collections, on which the speed targets are stated.
var (
	flat   = workload{name: "flat", count: 1_000_000, build: flatRecord}
	orders = workload{name: "orders", count: 300_000, build: order}
)

var (
	epoch  = time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)
	words  = strings.Fields("amber basalt cedar delta ember fjord garnet harbor iris juniper kelp lumen maple nectar onyx prairie quartz río søren tundra umber 東京")
	cities = strings.Fields("Lisbon Osaka Nairobi Québec Tallinn Lima Perth Kraków")
	states = strings.Fields("pending paid packed shipped delivered refunded")
)

// flatRecord is a record of twelve scalars.
func flatRecord(d dice, i int) bson.D {
	return bson.D{
		{Key: "_id", Value: d.objectID(i)},
		{Key: "userName", Value: d.text(2)},
		{Key: "email", Value: d.email()},
		{Key: "city", Value: d.pick(cities)},
		{Key: "status", Value: d.pick(states)},
		{Key: "age", Value: 18 + d.Int32N(70)},
		{Key: "visits", Value: d.Int64N(1 << 40)},
		{Key: "score", Value: d.Float64() * 100},
		{Key: "active", Value: d.IntN(2) == 0},
		{Key: "createdAt", Value: d.moment()},
		{Key: "lastSeenAt", Value: d.moment()},
		{Key: "bio", Value: d.text(8)},
	}
}

// order has nested objects, an array of one to six objects, an array of strings and an optional field.
func order(d dice, i int) bson.D {
	var items, tags bson.A
	for range 1 + d.IntN(6) {
		items = append(items, bson.D{
			{Key: "sku", Value: fmt.Sprintf("SKU-%06d", d.IntN(1e6))},
			{Key: "title", Value: d.text(3)},
			{Key: "quantity", Value: 1 + d.Int32N(5)},
			{Key: "unitPrice", Value: float64(d.IntN(50000)) / 100},
		})
	}
	for range 1 + d.IntN(3) {
		tags = append(tags, d.pick(words))
	}
	doc := bson.D{
		{Key: "_id", Value: d.objectID(i)},
		{Key: "number", Value: int64(i)},
		{Key: "status", Value: d.pick(states)},
		{Key: "placedAt", Value: d.moment()},
		{Key: "total", Value: float64(d.IntN(300000)) / 100},
		{Key: "customer", Value: bson.D{
			{Key: "name", Value: d.text(2)},
			{Key: "email", Value: d.email()},
			{Key: "address", Value: bson.D{
				{Key: "street", Value: d.text(3)},
				{Key: "city", Value: d.pick(cities)},
				{Key: "zip", Value: fmt.Sprintf("%05d", d.IntN(1e5))},
			}},
		}},
		{Key: "items", Value: items},
		{Key: "tags", Value: tags},
	}
	if d.IntN(4) == 0 {
		doc = append(doc, bson.E{Key: "note", Value: d.text(12)})
	}
	return doc
}

type dice struct{ *rand.Rand }

func (d dice) pick(from []string) string { return from[d.IntN(len(from))] }

func (d dice) email() string { return fmt.Sprintf("user%d@example.com", d.IntN(1e7)) }

func (d dice) moment() time.Time {
	return epoch.Add(time.Duration(d.Int64N(3e10)) * time.Millisecond)
}

func (d dice) text(count int) string {
	parts := make([]string, count)
	for i := range parts {
		parts[i] = d.pick(words)
	}
	return strings.Join(parts, " ")
}

func (d dice) objectID(i int) (id bson.ObjectID) {
	binary.BigEndian.PutUint32(id[:], uint32(epoch.Unix())+uint32(i))
	binary.BigEndian.PutUint64(id[4:], d.Uint64())
	return id
}
