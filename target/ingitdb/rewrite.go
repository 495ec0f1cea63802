package ingitdb

import (
	"maps"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/firedoc"
)

// rewriteAll passes every stored record through change, but for those that this transaction has dealt with.
func (e *editor) rewriteAll(change func(record) ([]field, error)) error {
	w := e.writer(e.tx.state)
	return e.walk(func(file string, ids []string) error {
		old, err := e.current(w, file, ids)
		if old == nil {
			return err
		}
		fields, err := change(old)
		if err != nil {
			return err
		}
		return e.rewrite(w, ids, fields)
	})
}

// current returns a record as this transaction has left it, or nil.
func (e *editor) current(w *writer, file string, ids []string) (record, error) {
	c := e.tx.changes[file]
	if c == nil {
		return w.reader.record(ids)
	}
	if c.Staged == "" {
		return nil, nil
	}
	if err := e.tx.stage(); err != nil {
		return nil, err
	}
	text, err := e.tx.root.read(stagedFile(c.Staged))
	if err != nil {
		return nil, err
	}
	return w.reader.parse(ids, text)
}

// remask hides values anew in every record, since stale ones and those of rejected documents are not written again.
func (e *editor) remask(mask func(document.Document) (document.Document, error)) error {
	e.forgetRejects()
	if len(e.projection.columns) > 0 {
		if len(e.Gone) > 0 {
			return fault.Usage("%q keeps deleted documents under other names than their fields had, so they cannot be masked anew; choose a new folder", e.name)
		}
		return nil
	}
	return e.rewriteAll(func(r record) ([]field, error) {
		masked, err := mask(r)
		return fieldsOf(nil, masked), err
	})
}

// widen makes an inferred definition fit the drafts. A column that held only times had them as plain text, which
// would now be taken for any other text, so they get their tag.
func (e *editor) widen(drafts []*draft) error {
	if e.validator != nil {
		return nil
	}
	definition := e.tx.state.Inferred[e.definition.ID]
	before, changed := maps.Clone(definition.Types), false
	for _, d := range drafts {
		changed = definition.widen(d.fields) || changed
	}
	if !changed {
		return nil
	}
	e.tx.writeDefinition(e.definition)
	maps.DeleteFunc(before, func(name, was string) bool { return !holdsTimes(was) || holdsTimes(definition.Types[name]) })
	if len(before) == 0 {
		return nil
	}
	return e.rewriteAll(func(r record) ([]field, error) {
		fields := fieldsOf(nil, r)
		for i, f := range fields {
			if before[string(f.name)] != "" {
				fields[i].value = withTimeTags(f.value)
			}
		}
		return fields, nil
	})
}

func withTimeTags(v document.Value) document.Value {
	if v.Type == document.String && spellsTime(string(v.Text()), []string{timeLayout}) {
		return tagged(firedoc.TimeTag, v)
	}
	if v.Type != document.Array {
		return v
	}
	var items []document.Value
	for _, item := range v.Document().Fields() {
		items = append(items, withTimeTags(item))
	}
	return document.NewArray(items...)
}
