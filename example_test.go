package decant_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decant/decant"
	"github.com/decant/decant/document"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/dump"
	"github.com/decant/decant/target"
	"github.com/decant/decant/target/sqlite"
)

const orders = `{"_id": 1, "customer": {"email": "ada@example.com"}, "items": [{"sku": "pen"}, {"sku": "ink"}]}
{"_id": 2, "customer": {"email": "bo@example.com"}, "items": [{"sku": "pad"}], "test": true}`

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// shop returns a file of two orders, and a SQLite database beside it.
// For servers, use mongodb.Open and postgres.New instead.
func shop() (from source.Source, to target.Target, remove func()) {
	dir, err := os.MkdirTemp("", "shop")
	check(err)
	path := filepath.Join(dir, "orders.json")
	check(os.WriteFile(path, []byte(orders), 0o600))
	from, err = dump.Open(path)
	check(err)
	return from, sqlite.New(filepath.Join(dir, "shop.db")), func() { check(os.RemoveAll(dir)) }
}

func ExampleSync() {
	from, to, remove := shop()
	defer remove()

	result, err := decant.Sync(context.Background(), from, to, decant.Options{})
	check(err)
	for _, table := range result.Collections[0].Tables {
		fmt.Println(table.Name, table.Rows)
	}
	// Output:
	// orders 2
	// orders__items 3
}

// A mapping can be made in code, and a transform does what expressions cannot.
func ExampleSync_transform() {
	from, to, remove := shop()
	defer remove()

	result, err := decant.Sync(context.Background(), from, to, decant.Options{
		Mapping: &mapping.Mapping{Collections: []mapping.Collection{{
			Name:  "orders",
			Masks: []mapping.Mask{{Path: document.Path{"customer", "email"}, Method: mapping.Redact}},
		}}},
		Transform: func(_ string, d document.Document) (document.Document, error) {
			if !d.Field("test").Missing() {
				return nil, nil
			}
			return d.Prepend("itemCount", document.NewInt(int64(d.Field("items").Document().Len()))), nil
		},
	})
	check(err)
	c := result.Collections[0]
	fmt.Println(c.Documents, "read,", c.Filtered, "left out, masked:", c.Masked)
	// Output: 2 read, 1 left out, masked: [customer.email]
}

// A save hook or a queue's consumer syncs just the documents that it knows have changed.
func ExampleSync_byKey() {
	from, to, remove := shop()
	defer remove()

	result, err := decant.Sync(context.Background(), from, to, decant.Options{
		Only: []string{"orders"},
		IDs:  []document.Key{document.NewKey(document.NewInt(2))},
	})
	check(err)
	fmt.Println(result.Collections[0].Documents)
	// Output: 1
}

func ExampleVerify() {
	ctx := context.Background()
	from, to, remove := shop()
	defer remove()
	_, err := decant.Sync(ctx, from, to, decant.Options{IDs: decant.ParseID("2")})
	check(err)

	result, err := decant.Verify(ctx, from, to, decant.Options{})
	check(err)
	for _, difference := range result.Collections[0].Differences {
		fmt.Println(difference.Key, difference.Kind)
	}
	// Output: 1 missing
}

func ExampleInfer() {
	from, _, remove := shop()
	defer remove()

	result, err := decant.Infer(context.Background(), from, decant.Options{})
	check(err)
	for _, column := range result.Mapping.Collections[0].Table.Columns {
		fmt.Println(column.Name, column.Type, "from", column.From)
	}
	// Output:
	// customer_email text from customer.email
	// test boolean from test
}

func ExampleStatus() {
	ctx := context.Background()
	from, to, remove := shop()
	defer remove()
	_, err := decant.Sync(ctx, from, to, decant.Options{})
	check(err)

	status, err := decant.Status(ctx, to, decant.Options{})
	check(err)
	fmt.Println(status.Complete, status.Collections[0].Tables[0].Rows, status.Runs[0].Outcome)
	// Output: true 2 complete
}

func TestParseID(t *testing.T) {
	for text, want := range map[string][]string{
		"plain":                    {`"plain"`},
		"7":                        {`"7"`, `7`},
		`{"k": 1.0}`:               {`"{\"k\": 1.0}"`, `{"k":1}`},
		"0123456789abcdef01234567": {`"0123456789abcdef01234567"`, `{"$oid":"0123456789abcdef01234567"}`},
	} {
		var got []string
		for _, key := range decant.ParseID(text) {
			got = append(got, key.String())
		}
		require.Equal(t, want, got)
	}
	require.Len(t, decant.ParseID("00112233-4455-6677-8899-aabbccddeeff"), 2)
}
