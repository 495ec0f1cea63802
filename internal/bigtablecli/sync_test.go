package bigtablecli

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/decant/decant/bigtablemap"
	"github.com/decant/decant/internal/testserver"
)

// write stores events given as "ROW DAY CELLS" in the family orders.
func (u *user) write(events ...string) {
	u.Helper()
	u.input = ""
	for _, event := range events {
		parts := strings.SplitN(event, " ", 3)
		u.input += fmt.Sprintf(`{"row_key": %q, "family": "orders", "event_time": "2024-05-0%sT10:00:00.123Z", "cells": {%s}}`+"\n", parts[0], parts[1], parts[2])
	}
	u.run(0, "bigtable write TABLE --bigtable-mapping shop.json --create")
}

func (u *user) writeOrders() {
	u.Helper()
	u.write(`a1 1 "user_id": "7", "email": "ann@example.org", "status": "placed"`, `a1 2 "status": "paid"`, `b1 3 "user_id": "8"`)
}

// expect runs a query for one column.
func (u *user) expect(db testserver.SQL, query string, want ...string) {
	u.Helper()
	rows, err := db.DB.QueryContext(u.Context(), query)
	if err != nil {
		u.Fatal(err)
	}
	defer rows.Close()
	var got []string
	for rows.Next() {
		var value sql.NullString
		if err := rows.Scan(&value); err != nil {
			u.Fatal(err)
		}
		got = append(got, value.String)
	}
	if rows.Err() != nil || fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		u.Errorf("%s gives %q and %v, want %q", query, got, rows.Err(), want)
	}
}

func TestSyncAgainAndVerify(t *testing.T) {
	testserver.EachSQL(t, func(t *testing.T, db testserver.SQL) {
		u := newUser(t)
		u.writeOrders()
		u.bigtable.Put(t, bigtablemap.Cell{RowKey: "\xff\x00", Family: "orders", Qualifier: "ui", Time: time.Unix(1, 0), Value: []byte("\xfe")})
		u.run(0, "bigtable mapping push shop.json gs://maps/shop.json")
		both := " TABLE " + db.Address + " --bigtable-mapping gs://maps/shop.json"
		u.run(0, "sync"+both)
		u.run(0, "verify"+both)
		u.expect(db, "SELECT status FROM orders WHERE row_key = 'a1' ORDER BY event_time", "placed", "paid")
		u.expect(db, "SELECT count(*) FROM orders", "4")

		u.write(`a1 2 "user_id": "9"`, `c1 4 "note": "new"`)
		u.bigtable.Delete(t, "b1")
		u.bigtable.Delete(t, "\xff\x00")
		u.run(3, "verify"+both, "b1", "c1")
		u.run(0, "sync"+both)
		u.run(0, "verify"+both)
		u.expect(db, "SELECT coalesce(user_id, note) FROM orders ORDER BY row_key, event_time", "7", "9", "new")

		db.Exec(t, "DELETE FROM orders WHERE user_id = '7'", "UPDATE orders SET note = 'old' WHERE row_key = 'c1'")
		u.run(3, "verify"+both, "a1", "c1")
		u.run(0, "verify --repair"+both)
		u.expect(db, "SELECT coalesce(user_id, note) FROM orders ORDER BY row_key, event_time", "7", "9", "new")
	})
}

func TestANarrowedSyncRemovesNothingOutsideItsRange(t *testing.T) {
	u, db := newUser(t), testserver.NewSQLite(t)
	u.writeOrders()
	both := " TABLE " + db.Address
	u.run(0, "sync"+both)
	u.expect(db, "SELECT ui FROM orders ORDER BY row_key, event_time", "7", "", "8")
	u.bigtable.Delete(t, "a1")
	u.bigtable.Delete(t, "b1")
	u.run(0, "verify --prefix c"+both)
	u.run(0, "sync --prefix a --since 2024-05-02"+both)
	u.expect(db, "SELECT row_key || ui FROM orders ORDER BY 1", "a17", "b18")
	u.run(0, "sync --until 2024-05-03T10:00:00.123Z"+both)
	u.expect(db, "SELECT row_key FROM orders", "b1")
}

func TestLatestCellsGiveOneRowForEachKey(t *testing.T) {
	u, db := newUser(t), testserver.NewSQLite(t)
	u.writeOrders()
	both := " TABLE " + db.Address + " --bigtable-mapping shop.json"
	u.run(0, "sync --cells latest"+both)
	u.run(0, "sync --cells latest --since 2024-05-03"+both)
	u.run(0, "verify --cells latest"+both)
	u.expect(db, "SELECT concat_ws(' ', row_key, date(event_time), user_id, status) FROM orders ORDER BY 1", "a1 2024-05-02 7 paid", "b1 2024-05-03 8")
	u.run(2, "sync"+both, "latest cells", "--new-source")
	u.run(2, "sync --new-source"+both, "another target")
	u.expect(db, "SELECT count(*) FROM orders", "2")
}

func TestTypesMasksAndExpressionsSeeTheMappedNames(t *testing.T) {
	u, db := newUser(t), testserver.NewSQLite(t)
	u.writeOrders()
	u.write(`c1 4 "1": "1", "2": "1", "user_id": "none", "event_time": "noon"`)
	u.save("decant.yaml", `format: decant/v1
collections:
  orders:
    new_fields: add
    mask: {email: redact}
    columns:
      user_id: bigint
      shout: {expr: upper(status), type: text}
`)
	both := " TABLE " + db.Address
	u.run(0, "sync --map decant.yaml --bigtable-mapping shop.json"+both)
	u.expect(db, "SELECT concat_ws(' ', typeof(user_id), status, shout, orders_event_time) FROM orders ORDER BY row_key, event_time",
		"integer placed PLACED", "null paid PAID", "integer", "null placed PLACED noon")
	u.expect(db, "SELECT row_key FROM orders WHERE _extra LIKE '%paid%' AND _extra LIKE '%none%'", "c1")
	u.expect(db, "SELECT row_key FROM orders WHERE email LIKE '%ann%'")
	u.run(2, "sync"+both, "no Bigtable mapping")
	u.run(2, "sync --new-source"+both, "mask on email matches nothing")
}
