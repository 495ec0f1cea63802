package sqlstore_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/target/mysql"
)

var people = []string{
	`{"_id":1,"mail":"ann@example.com","zip":"00501","age":"31","pets":[{"name":"rex","tag":"t1"},{"name":"tom","tag":"t2"}],"seen":{"2024":1}}`,
	`{"_id":2,"mail":"bob@example.com","zip":501,"age":40,"pets":[{"name":"kit","tag":"t3"}],"seen":{"2025":2}}`,
}

// Each mapping has a query that shows all that it stores.
var mappings = []struct{ entry, query string }{
	{`{}`, "SELECT _id, mail, name FROM c JOIN c__pets ON _doc_id = _id"},
	{`{columns: {mail: text, zip: text, age: bigint}}`, "SELECT _id, mail, zip, age, _extra FROM c"},
	{`{columns: {mail: {type: text, key: true}, zip: bigint, age: text}}`, "SELECT _id, mail, zip, age, _extra FROM c"},
	{`{columns: {id: {from: _id, type: text}, address: {from: mail, type: text}, zip: json}}`, "SELECT id, address, zip FROM c"},
	{`{bare: true, columns: {id: {from: _id, type: bigint}, zip: text}}`, "SELECT c.id, zip, _extra FROM c LEFT JOIN _decant_side_c s ON s.id = c.id"},
	{`{table: people, columns: {mail: text}, children: {pet: {from: pets, columns: {tag: {type: text, key: true}, owner: {from: $root.mail, type: text}}}}}`, "SELECT mail, tag, owner FROM people JOIN pet ON _doc_id = _id"},
	{`{columns: {mail: text}, children: {pet: {from: seen.*, columns: {n: {from: $value, type: bigint}}}}}`, "SELECT _doc_id, _key, n FROM pet"},
	{`{mask: {mail: hash, pets.*.name: redact}, columns: {mail: {type: text, key: true}}, children: {pet: {from: pets, columns: {name: text}}}}`, "SELECT mail, _index, name FROM c JOIN pet ON _doc_id = _id"},
}

func TestAnyChangeOfMappingGivesWhatAFreshSyncWould(t *testing.T) {
	want := make([][]string, len(mappings))
	for i, mapping := range mappings {
		fresh := newMirror(t, testserver.NewSQLite(t))
		fresh.maps(mapping.entry)
		fresh.sync(people...)
		want[i] = fresh.rows(mapping.query)
	}
	on(t, func(m *mirror) {
		random := rand.New(rand.NewPCG(1, uint64(len(m.db.Dialect))))
		m.options.AllowDrop = true
		for range 24 {
			i := random.IntN(len(mappings))
			m.Log(mappings[i].entry)
			m.maps(mappings[i].entry)
			m.sync(people...)
			m.want(mappings[i].query, want[i]...)
		}
	})
}

func TestKeptRowsFollowAChangedMapping(t *testing.T) {
	on(t, func(m *mirror) {
		const children = `children: {pet: {from: pets, columns: {name: text, tag: text, owner: {from: $root.mail, type: text}}}}}`
		m.maps(`{deletes: mark, columns: {mail: text, zip: text, age: text, loud: {expr: upper(mail), type: text}, pets: json}, ` + children)
		m.sync(people...)
		m.sync(people[1])
		m.maps(`{deletes: mark, mask: {mail: redact, pets.*.tag: drop}, columns: {mail: text, zip: bigint, age: bigint, loud: {expr: upper(mail), type: text}, pets: json}, ` + children)
		m.sync(people[1])
		m.want("SELECT zip, age, loud, _extra FROM c WHERE _deleted_at IS NOT NULL", `-|31|-|{"zip":"00501"}`)
		m.want("SELECT name, tag FROM pet WHERE _doc_id = 1", "rex|-", "tom|-")
		stored := strings.ToLower(strings.Join(append(m.rows("SELECT * FROM c"), m.rows("SELECT * FROM pet")...), "\n"))
		require.NotRegexp(m, `example\.com|"t\d"`, stored)
	})
}

func TestKeptRowsAreNotLostToANewKey(t *testing.T) {
	on(t, func(m *mirror) {
		m.maps(`{deletes: ignore, columns: {zip: text}}`)
		m.sync(people...)
		m.maps(`{deletes: ignore, columns: {zip: text, mail: {type: text, key: true}}}`)
		_, err := m.try(people[1])
		require.ErrorIs(m, err, fault.ErrUsage)
		require.ErrorContains(m, err, "--allow-drop")
		m.want("SELECT _id FROM c", "1", "2")
	})
}

func TestViewKeepsItsColumn(t *testing.T) {
	on(t, func(m *mirror) {
		m.maps(`{columns: {mail: text, zip: text}}`)
		m.sync(people...)
		m.db.Exec(m, "CREATE VIEW zips AS SELECT p.zip FROM c p")
		m.options.AllowDrop = true
		m.maps(`{columns: {mail: text}}`)
		_, err := m.try(people...)
		require.ErrorContains(m, err, "view zips")
		m.maps(`{columns: {zip: text}}`)
		m.sync(people...)
		m.want("SELECT * FROM zips", "00501", "-")
	})
}

// MySQL commits each change of schema by itself. An index that the new type cannot have stops the change halfway.
func TestInterruptedChangeOfSchemaIsFinished(t *testing.T) {
	on(t, func(m *mirror) {
		m.maps(`{deletes: mark, columns: {zip: bigint}}`)
		m.sync(people...)
		m.sync(people[0])
		m.db.Exec(m, "CREATE INDEX by_zip ON c (_id, zip)")
		m.maps(`{deletes: mark, columns: {zip: json, mail: text}}`)
		_, err := m.try(people[0])
		require.Error(m, err)
		m.want("SELECT zip, mail FROM c", "-|-", "-|-")
		m.db.Exec(m, "DROP INDEX by_zip ON c")
		m.sync(people[0])
		m.want("SELECT zip, mail FROM c", `"00501"|ann@example.com`, "501|-")
	}, testserver.MySQL, testserver.MariaDB)
}

func TestDocumentedMySQLPrivilegesAreEnough(t *testing.T) {
	page, err := os.ReadFile("../../docs/service.md")
	require.NoError(t, err)
	grant := regexp.MustCompile(`GRANT .* ON shop\.\* TO decant`).FindString(string(page))
	on(t, func(m *mirror) {
		m.db.Exec(m, "CREATE USER narrow IDENTIFIED BY '"+testserver.Password+"'",
			strings.NewReplacer("shop", m.rows("SELECT database()")[0], "decant", "narrow").Replace(grant))
		m.target, m.options.AllowDrop = mysql.New(strings.Replace(m.db.Address, "//decant:", "//narrow:", 1), ""), true
		for _, mapping := range mappings {
			m.maps(mapping.entry)
			m.sync(people...)
		}
		m.db.Exec(m, "CREATE VIEW names AS SELECT name FROM pet")
		m.maps(`{columns: {mail: text}}`)
		_, err := m.try(people...)
		require.ErrorContains(m, err, "view names")
	}, testserver.MySQL, testserver.MariaDB)
}

// A small first copy stores no end, so its keys must not depend on one.
func TestTablesAddedToASmallCollectionGetTheirKeys(t *testing.T) {
	on(t, func(m *mirror) {
		m.sync(`{"_id":0,"n":0}`)
		m.sync(`{"_id":0,"n":0,"grown":[1]}`)
		var documents []string
		for i := range 300 {
			documents = append(documents, fmt.Sprintf(`{"_id":%d,"n":0,"grown":[1],"mapped":[2]}`, i))
		}
		m.maps(`{new_fields: add, columns: {n: bigint}}`)
		m.sync(documents...)
		m.want("SELECT table_name FROM information_schema.table_constraints WHERE constraint_type = 'PRIMARY KEY' AND table_name LIKE 'c%'",
			"c", "c__grown", "c__mapped")
	}, testserver.PostgreSQL)
}

func TestNewMaskReachesEveryKeptCopyOfAValue(t *testing.T) {
	on(t, func(m *mirror) {
		const tables = `deletes: mark, columns: {first: {from: rooms.0.code, type: text}, name: text}, children: {
    room: {from: rooms, columns: {code: text}},
    tag: {from: tags, columns: {tag: {from: $value, type: text}, code: {from: $root.rooms.0.code, type: text}}},
    other: {from: others, columns: {code: text}}}`
		m.maps(`{` + tables + `}`)
		m.sync(`{"_id":1,"name":"a","rooms":[{"code":"secret"}],"tags":["t"],"others":[{"code":"open"}]}`)
		m.maps(`{mask: {rooms.code: drop}, ` + tables + `}`)
		m.sync(`{"_id":2,"rooms":[{"code":"secret"}]}`)
		m.want("SELECT name, first, _extra FROM c", "a|-|-", "-|-|-")
		m.want("SELECT code, _extra FROM room", "-|-", "-|-")
		m.want("SELECT tag, code, _extra FROM tag", "t|-|-")
		m.want("SELECT code FROM other", "open")
	})
}
