package engine_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decant/decant"
	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/report"
)

var maskKey = []byte("a key of sufficient length, for tests")

func (m *mirror) expectRefused(o options, want string) {
	m.Helper()
	before := m.everything()
	_, err := m.trySync(o)
	require.ErrorIs(m, err, fault.ErrUsage)
	require.ErrorContains(m, err, want)
	require.Equal(m, before, m.everything())
}

func TestADocumentThatStopsMatchingLeaves(t *testing.T) {
	for _, filter := range []string{`query: {v: 0}`, `where: 'v == 0'`} {
		for _, rescan := range []bool{false, true} {
			p := postgresPair(t, testserver.SharedMongo(t))
			p.insert("c", append(numbered(3), `{"_id": 3, "v": 1}`)...)
			p.sync(options{Mapping: p.mapping(`{c: {deletes: mark, ` + filter + `}}`)})
			p.set("c", "0", `{"v": 1}`)
			p.remove("c", "1")
			p.set("c", "3", `{"v": 0}`)
			p.sync(options{Rescan: rescan})
			p.expect(`SELECT _id, _deleted_at IS NOT NULL FROM c`, "1|true", "2|false", "3|false")
			p.expectEqual(options{})
		}
	}
}

func TestAChangedMappingIsAppliedInPlace(t *testing.T) {
	eachDialect(t, func(p *pair) {
		p.insert("c", `{"_id": 1, "v": 1, "w": "a", "t": [5]}`, `{"_id": 2, "v": 2, "w": "b"}`)
		p.insert("left_out", numbered(1)...)
		require.Equal(p, []string{"left_out"}, p.sync(options{Mapping: p.mapping(`{c: {columns: {v: bigint}}}`)}).Unmapped)
		p.set("c", "2", `{"v": 3}`)

		wider := p.mapping(`{c: {columns: {v: bigint, w: text}, children: {ts: {from: t, columns: {n: {from: $value, type: bigint}}}}},
  high: {from: c, where: 'v > 1', columns: {w: text}}}`)
		stop := p.follow(options{Mapping: wider})
		p.expect(`SELECT v, w FROM c`, "1|a", "3|b")
		p.expect(`SELECT n FROM ts`, "5")
		p.set("c", "1", `{"v": 4}`)
		p.await(`SELECT w FROM high`, "a", "b")
		stop()
		require.Equal(p, []string{"c updated", "high updated"}, actions(p.sync(options{})))

		narrower := options{Mapping: p.mapping(`{c: {columns: {w: text}}}`)}
		p.expectRefused(narrower, "--allow-drop")
		narrower.AllowDrop = true
		p.sync(narrower)
		_, err := p.query(`SELECT v FROM c`)
		require.Error(p, err)
		require.Len(p, p.status().Collections, 1)
		p.expectEqual(options{})
	})
}

func TestDocumentsMaySwapKeysOfTheUsersChoosing(t *testing.T) {
	for _, rescan := range []bool{false, true} {
		eachPair(t, func(p *pair) {
			p.insert("c", `{"_id": 1, "v": 1}`, `{"_id": 2, "v": 2}`, `{"_id": 3, "v": 3}`)
			p.sync(options{Mapping: p.mapping(`{c: {columns: {v: {type: bigint, key: true}}}}`)})
			p.set("c", "1", `{"v": 2}`)
			p.set("c", "2", `{"v": 1}`)
			p.remove("c", "3")
			p.insert("c", `{"_id": 0, "v": 3}`)
			require.True(p, p.sync(options{Rescan: rescan, BatchBytes: 1}).Complete)
			p.expectMirrored("c")
		})
	}
}

func TestWrongMasksAreRefusedBeforeAnyWrite(t *testing.T) {
	p := postgresPair(t, testserver.SharedMongo(t))
	p.insert("c", append(numbered(3000), `{"_id": "last", "email": "a@example.com"}`)...)
	with := func(collections string) options { return options{Mapping: p.mapping(collections), MaskKey: maskKey} }
	p.expectRefused(with(`{c: {mask: {emial: hash}}}`), "the nearest field is email")
	p.expectRefused(with(`{c: {mask: {_id: hash}}}`), "cannot be masked")
	p.expectRefused(with(`{c: {where: 'v >'}}`), "decant.yaml:2")
	p.expectRefused(with(`{cc: {}}`), `the nearest is "c"`)
	p.expectRefused(options{Mapping: p.mapping(`{c: {mask: {email: hash}}}`)}, "DECANT_MASK_KEY")

	p.sync(with(`{c: {mask: {email: hash}}}`))
	p.expectRefused(options{MaskKey: []byte("another key, which is just as long")}, "not the key")
	for _, lifted := range []string{`{c: {}}`, `{c: {mask: {email: partial}}}`, `{renamed: {from: c}}`} {
		p.expectRefused(with(lifted), "--allow-drop")
	}
	p.sync(options{Mapping: p.mapping(`{c: {}}`), AllowDrop: true})
	p.expect(`SELECT email FROM c WHERE email IS NOT NULL`, "a@example.com")

	p.sync(with(`{c: {mask: {email: hash}}}`))
	p.remove("c", `"last"`)
	p.sync(with(`{c: {mask: {email: hash, v: hash}}}`)) // a mask in force may have come to match nothing
}

func secretive(id int) string {
	return fmt.Sprintf(`{"_id": %d, "v": 1, "email": "MARKER@example.com", "plain": "PLANTED",
		"odd": {"MARKERname": ["MARKER", {"deep": "MARKER"}]}, "pin": %s,
		"rooms": [{"code": "MARKER", "n": 1}, {"code": {"in": "MARKER"}}, [{"code": "MARKER"}]],
		"blob": {"card": "MARKER 4111", "n": 1}, "byUser": {"u1": {"token": "MARKER"}}}`, id, []string{`"MARKER"`, `["MARKER"]`}[id%2])
}

func TestNoMaskedValueAppearsAnywhere(t *testing.T) {
	const collections = `{c: {deletes: mark, new_fields: add, where: 'v == 1 || int(email) > 0',
  mask: {email: hash, odd: redact, pin: drop, rooms.*.code: hash, blob.card: partial, byUser.*.token: redact%s},
  columns: {blob: json, misfit: {from: email, type: bigint}, loud: {expr: 'upper(email)', type: text}}}}`
	eachDialect(t, func(p *pair) {
		var output strings.Builder
		keep := func(v any, err error) {
			text, marshalErr := json.Marshal(v)
			require.NoError(p, errors.Join(err, marshalErr))
			output.Write(text)
		}
		o := options{Mapping: p.mapping(fmt.Sprintf(collections, "")), MaskKey: maskKey, Observe: func(e report.Event) {
			fmt.Fprintf(&output, "%s %s %v %v", e.Documents, e.Note, e.Err, e.Sync)
		}}
		p.insert("c", secretive(0), secretive(1), secretive(2))
		dry := o
		dry.DryRun = true
		keep(p.trySync(dry))
		keep(decant.Infer(p.Context(), p.from, o))

		stop := p.follow(o)
		p.insert("c", secretive(3), secretive(4))
		p.set("c", "1", `{"v": 2}`) // its filter fails on the secret
		p.await(`SELECT count(*) FROM _decant_rejects`, "1")
		p.remove("c", "2")
		p.await(`SELECT _id FROM c WHERE _deleted_at IS NOT NULL`, "2")
		keep(stop(), nil)

		p.set("c", "3", `{"email": "MARKER2"}`)
		keep(decant.Verify(p.Context(), p.from, p.to, o))
		o.Repair = true
		keep(decant.Verify(p.Context(), p.from, p.to, o))
		require.Contains(p, p.everything(), "PLANTED")
		require.NotContains(p, p.everything(), "MARKER")

		p.remove("c", "4")
		o.Mapping = p.mapping(fmt.Sprintf(collections, ", plain: hash"))
		keep(p.trySync(o))
		keep(p.status(), nil)
		require.NotContains(p, p.everything(), "PLANTED")
		require.NotContains(p, p.everything()+output.String(), "MARKER")
	})
}

func TestANewMaskReachesTheRowsOfADroppedCollection(t *testing.T) {
	eachPair(t, func(p *pair) {
		p.insert("c", `{"_id": 1, "email": "MARKER"}`)
		p.insert("other", numbered(1)...)
		p.sync(options{})
		p.run(`{"drop": "c"}`)
		notes := p.sync(options{Mapping: p.mapping(`{c: {mask: {email: redact}}}`)}).Notes
		require.Contains(p, strings.Join(notes, "\n"), "other is no longer in the mapping")
		p.expect(`SELECT _id FROM c`, "1")
		require.NotContains(p, p.everything(), "MARKER")
	})
}

func TestATransformSeesDocumentsBeforeTheMasks(t *testing.T) {
	p := postgresPair(t, testserver.SharedMongo(t))
	p.insert("c", `{"_id": 1, "email": "a@example.com"}`, `{"_id": 2, "email": "robot"}`)
	o := options{
		Mapping:   p.mapping(`{c: {mask: {email: drop}, new_fields: add, columns: {loud: {expr: 'shout(domain)', type: text}}}}`),
		Functions: mapping.Functions{"shout": func(arguments ...any) (any, error) { return fmt.Sprint(arguments[0], "!"), nil }},
		Transform: func(_ string, d document.Document) (document.Document, error) {
			if _, domain, found := strings.Cut(string(d.Field("email").Text()), "@"); found {
				return d.Prepend("domain", document.NewString(domain)), nil
			}
			return nil, nil
		},
	}
	require.EqualValues(t, 1, p.sync(o).Collections[0].Filtered)
	p.expect(`SELECT _id, loud FROM c`, "1|example.com!")
	p.expectEqual(o)
	p.expectRefused(options{Functions: o.Functions}, "transform")

	o.Rescan, o.Transform = true, func(_ string, d document.Document) (document.Document, error) {
		return d.Prepend("_id", document.NewInt(7)), nil
	}
	_, err := p.trySync(o)
	require.ErrorContains(t, err, "same key")

	leak := errors.New("cannot read a@example.com")
	o.Transform = func(string, document.Document) (document.Document, error) { return nil, leak }
	_, err = p.trySync(o)
	require.ErrorIs(t, err, leak)
	require.NotContains(t, err.Error()+p.everything(), "a@example.com")
}

func TestAnInferredMappingGivesTheSameTables(t *testing.T) {
	p := postgresPair(t, testserver.SharedMongo(t))
	p.insert("c", append(numbered(30), `{"_id": 99, "userName": "x", "tags": [{"n": 1}]}`)...)
	partial, err := decant.Infer(t.Context(), p.from, options{Sample: 5})
	require.NoError(t, err)
	require.False(t, partial.Collections[0].Whole)
	inferred, err := decant.Infer(t.Context(), p.from, options{})
	require.NoError(t, err)
	require.True(t, inferred.Collections[0].Whole)
	require.EqualValues(t, 31, inferred.Collections[0].Documents)

	p.sync(options{Mapping: &inferred.Mapping})
	p.expect(`SELECT user_name, n FROM c JOIN c__tags ON _doc_id = _id`, "x|1")
}

func TestAWhereOnAFieldThatNoDocumentHasIsNoted(t *testing.T) {
	for field, notes := range map[string]int{"v": 0, "vv": 1} {
		p := postgresPair(t, testserver.SharedMongo(t))
		p.insert("c", numbered(3)...)
		result := p.sync(options{Mapping: p.mapping(`{c: {where: '` + field + ` != 0'}}`)})
		require.Equal(t, notes, strings.Count(fmt.Sprint(result.Notes), "reads "+field+", which none of 3"), result.Notes)
	}
}
