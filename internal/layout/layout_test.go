package layout

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/decant/decant/document"
	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/target"
)

func shapeOf(t *testing.T, documents ...string) *shape.Shape {
	t.Helper()
	seen := new(shape.Shape)
	for _, text := range documents {
		v, err := document.ParseJSON([]byte(text))
		require.NoError(t, err)
		seen.Observe(v.Document(), []string{document.IDField})
	}
	return seen
}

func plan(t *testing.T, limits Limits, documents ...string) (Planner, *Layout) {
	t.Helper()
	p := Planner{limits, NewNamespace()}
	l, err := p.Plan(target.Spec{Name: "c", Sample: shapeOf(t, documents...)}, nil)
	require.NoError(t, err)
	return p, l
}

// outline gives each table with its data columns.
func outline(l *Layout) string {
	var tables []string
	for _, t := range l.Tables() {
		var columns []string
		for _, i := range t.Positions(Column.Direct) {
			columns = append(columns, t.Columns[i].Name+" "+string(t.Columns[i].Type))
		}
		tables = append(tables, t.Name+"("+strings.Join(columns, ", ")+")")
	}
	return strings.Join(tables, " ")
}

func TestColumnNames(t *testing.T) {
	for path, want := range map[string]string{
		"placedAt": "placed_at", "HTTPStatus": "http_status", "userID": "user_id", "userIDs": "user_ids", "line2Text": "line2_text",
		"a-b  c": "a_b_c", "__v": "__v", "owner._id": "owner_id", `\$ref`: "ref", "Größe": "größe", "東京": "東京", "🙂": "field", `\e`: "field",
		"xmin": "xmin_", "OID": "oid_", "$value": "value",
	} {
		parsed, err := document.ParsePath(path)
		require.NoError(t, err)
		require.Equal(t, want, columnName(parsed), path)
	}
}

func TestCollectionsGetTheirOwnTablesWhateverTheOrder(t *testing.T) {
	collections := []string{"Orders", "orders", "orders/items", "sqlite_master", "_decant_state", strings.Repeat("é", 40) + "a", strings.Repeat("é", 40) + "b"}
	name := func() map[string]string {
		names := NewNamespace()
		names.Reserve(collections)
		return names.roots
	}
	want, seen := name(), map[string]bool{}
	for _, table := range want {
		require.True(t, !seen[table] && len(table) <= MaxName && utf8.ValidString(table) && !reservedTable(table), table)
		seen[table] = true
	}
	require.Equal(t, "orders", want["orders"])
	require.Equal(t, "orders__items", want["orders/items"])
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(collections), func(i, j int) { collections[i], collections[j] = collections[j], collections[i] })
	require.Equal(t, want, name())
}

func TestArrayGivesWayToASubCollection(t *testing.T) {
	_, tables, err := Propose(target.Spec{Name: "c", Siblings: []string{"c", "c/events"}, Sample: shapeOf(t, `{"_id":1,"events":[1]}`)})
	require.NoError(t, err)
	require.Regexp(t, `^c__events_[0-9a-f]{6}$`, tables[1].Name)
}

func TestInference(t *testing.T) {
	vector := "[" + strings.Repeat("0.5,", 31) + "1]"
	for want, documents := range map[string][]string{
		"c(n double)":  {`{"n":1}`, `{"n":0.5}`},
		"c(n decimal)": {`{"n":9007199254740993}`, `{"n":0.5}`},
		"c(n text)":    {`{"n":1}`, `{"n":"a"}`, `{"n":"b"}`},
		"c()":          {`{"n":null,"o":{},"a":[]}`},
		"c(t text, t_k bigint) c__t(value boolean)": {`{"t":"b"}`, `{"t":{"k":1}}`, `{"t":[true]}`},
		"c() c__m() c__m__value(value bigint)":      {`{"m":[[1]]}`},
		"c(o_total bigint) c__o(value bigint)":      {`{"o":{"total":3,"2024-01-01":1,"2024-01-02":2}}`},
		"c(at json, v json) c__short(value double)": {`{"at":{"type":"Point","coordinates":[1,2]},"v":` + vector + `,"short":[0.5]}`},
		"c(r json)": {`{"r":{"$regularExpression":{"pattern":"a","options":""}}}`},
	} {
		_, l := plan(t, proposalLimits, documents...)
		require.Equal(t, want, outline(l))
	}
}

func TestRarestFieldsAreLeftOut(t *testing.T) {
	_, l := plan(t, Limits{Columns: 4, KeyColumns: 32}, `{"a":1,"b":1,"c":1}`, `{"b":1,"c":1}`)
	require.Equal(t, "c(b bigint, c bigint)", outline(l))
}

func TestArraysPastTheIndexStayJSON(t *testing.T) {
	_, l := plan(t, Limits{Columns: 100, KeyColumns: 3}, `{"a":[[[1]]]}`)
	require.Equal(t, "c() c__a() c__a__value(value json)", outline(l))
}

func TestExtendingOnlyAdds(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var value func(depth int) string
	value = func(depth int) string {
		switch pick := random.IntN(7); {
		case depth > 0 && pick < 3:
			names := []string{"a", "A", "a_a", "value", "17", "2024"}
			return fmt.Sprintf(`{"%s":%s,"%s":%s}`, names[random.IntN(6)], value(depth-1), names[random.IntN(6)], value(depth-1))
		case depth > 0 && pick < 5:
			return "[" + value(depth-1) + "]"
		}
		return []string{"1", `"s"`, "null", "true", `{"$minKey":1}`}[random.IntN(5)]
	}
	for range 200 {
		documents := []string{`{"_id":1}`}
		p, l := plan(t, proposalLimits, documents...)
		for range 6 {
			documents = append(documents, `{"_id":1,"x":`+value(3)+`}`)
			before, seen := l.Clone(), shapeOf(t, documents...)
			p.Extend(l, seen)
			require.True(t, l.Includes(before), documents)
			require.False(t, p.Extend(l, seen), documents)
			for _, table := range l.Tables() {
				require.NoError(t, p.check(table), documents)
			}
		}
	}
}
