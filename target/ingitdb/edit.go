package ingitdb

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/decant/decant/document"
	"github.com/decant/decant/document/shape"
	"github.com/decant/decant/internal/firedoc"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/target"
)

// deletedField marks the record of a deleted document. No definition needs to declare a name that starts with $.
const deletedField = "$deleted_at"

const (
	// draftsAtOnce is how many records are held as text before they are staged.
	draftsAtOnce = 1024
	// removalsAtOnce is how many files one commit removes while a collection is emptied.
	removalsAtOnce = 20_000
)

// errMore asks for the transaction to be committed, and for its step to be repeated.
var errMore = errors.New("more is left to do")

// editor changes one collection in a transaction.
type editor struct {
	*collection
	*stored
	tx     *transaction
	counts *target.Counts
}

func (c *collection) edit(tx *transaction, do func(*editor) error) error {
	return do(&editor{c, tx.state.Collections[c.name], tx, tx.result.Table(c.name)})
}

// apply removes first, which frees names for the documents.
func (e *editor) apply(w target.Write) error {
	for _, key := range w.Removals {
		if err := e.remove(key); err != nil {
			return err
		}
	}
	for _, key := range w.Deletes {
		if err := e.delete(key); err != nil {
			return err
		}
	}
	for _, reject := range w.Rejects {
		e.Rejects[reject.Key.String()] = rejection(reject.Cause)
	}
	for _, d := range w.Documents {
		e.projection.ignored(d, e.Keying.Fields, func(path string) { target.Tally(e.counts.Ignored, path, 1) })
	}
	return e.putAll(e.drafts(e.tx.state, w.Documents))
}

func (e *editor) putAll(drafts []*draft) error {
	if err := e.widen(drafts); err != nil {
		return err
	}
	for some := range slices.Chunk(drafts, draftsAtOnce) {
		if err := e.putSome(some); err != nil {
			return err
		}
		clear(some)
	}
	return nil
}

func (e *editor) putSome(drafts []*draft) error {
	err := inParallel(drafts, func(part []*draft) error {
		w := e.writer(e.tx.state)
		for _, d := range part {
			if d.record = w.recorder.record(d.fields, w.bare); d.rejection == nil && e.validator != nil {
				d.rejection = e.validator.check(d.record)
			}
			if err := w.render(d); err != nil {
				return err
			}
		}
		return nil
	})
	for _, d := range drafts {
		if err == nil {
			err = e.put(d)
		}
	}
	return err
}

func (e *editor) put(d *draft) error {
	existed, err := e.claim(d)
	if err != nil {
		return err
	}
	if d.rejection != nil {
		e.reject(d)
		return nil
	}
	e.settle(d.key)
	changed, err := e.save(d, existed)
	if changed {
		e.counts.Written++
	}
	return err
}

// claim reserves a draft's file, or else rejects the draft.
func (e *editor) claim(d *draft) (existed bool, err error) {
	if e.tx.root.tooLong(d.file) {
		if e.validator != nil && !e.tx.options.ContinueOnLongIDs {
			return false, fmt.Errorf("%.300s: %w; define %q with all its records in one file, or use --continue-on-long-ids to copy the rest", d.key, ErrIDTooLong, e.definition.ID)
		}
		d.rejection = &Rejection{Reasons: []string{ErrIDTooLong.Error()}, TooLong: true}
	}
	if d.rejection != nil {
		return false, nil
	}
	existed, err = e.tx.names.claim(d.file, false)
	if !errors.Is(err, errCase) && !errors.Is(err, errTaken) {
		return existed, err
	}
	if dir := e.definition.rootBase(); e.tx.names.enter(dir) != nil {
		return false, fmt.Errorf("%s is not a plain folder, or another differs from it only in case; move that away", shown(e.tx.root.at(dir)))
	}
	d.rejection = rejection(err.Error())
	return false, nil
}

func (d *Definition) rootBase() string {
	if d.parent != nil {
		return d.parent.rootBase()
	}
	return d.base(nil)
}

// save stores the text of a draft, and reports whether that changes anything.
func (e *editor) save(d *draft, existed bool) (changed bool, err error) {
	if id := d.ids[len(d.ids)-1]; e.definition.bundled() {
		entries, err := e.tx.bundle(e.definition, d.file)
		if changed = err == nil && !bytes.Equal(entries[id], d.text); changed {
			entries[id] = d.text
		}
		return changed, err
	}
	if existed {
		if same, err := e.tx.holds(d.file, d.text); same || err != nil {
			return false, err
		}
	}
	e.tx.replace(d.file, d.text)
	return true, nil
}

// reject leaves an older record of the document where it is.
func (e *editor) reject(d *draft) {
	e.Rejects[d.key.String()] = d.rejection
	e.tx.result.Conflicts++
	if file := e.rejectedFile(d.key.String()); e.tx.options.KeepRejected && file != "" {
		e.tx.write(file, jsonFormat.file(nil, d.record))
	}
}

// rejectedFile returns where a rejected document is kept, given the text of its key, or nothing if that is too long.
func (e *editor) rejectedFile(key string) string {
	parts := []string{e.definition.ID, key}
	if e.Keying.paths() {
		parts = firedoc.Split(firedoc.PathIn(key))
	}
	for i, part := range parts {
		parts[i] = encodeName(part)
	}
	if file := path.Join(rejectedDir, strings.Join(parts, "/")) + ".json"; !e.tx.root.tooLong(file) {
		return file
	}
	return ""
}

// settle forgets that a document was rejected or deleted.
func (e *editor) settle(key document.Key) {
	if len(e.Rejects)+len(e.Gone) > 0 {
		e.forgetReject(key.String())
		delete(e.Gone, key.String())
	}
}

func (e *editor) forgetReject(key string) {
	if e.Rejects[key] == nil {
		return
	}
	delete(e.Rejects, key)
	if file := e.rejectedFile(key); file != "" {
		e.tx.remove(file)
	}
}

func (e *editor) forgetRejects() {
	for key := range e.Rejects {
		e.forgetReject(key)
	}
}

func (e *editor) remove(key document.Key) error {
	e.settle(key)
	return e.removeRecord(e.Keying.ids(key))
}

func (e *editor) removeRecord(ids []string) error {
	file, id := e.definition.place(ids), ids[len(ids)-1]
	if exists, err := e.tx.names.has(file); !exists {
		return err
	}
	if !e.definition.bundled() {
		e.tx.names.forget(file)
		e.tx.remove(file)
		e.counts.Deleted++
		return nil
	}
	entries, err := e.tx.bundle(e.definition, file)
	if entries[id] != nil {
		delete(entries, id)
		e.counts.Deleted++
	}
	return err
}

// delete does with the record of a deleted document as the mapping says.
func (e *editor) delete(key document.Key) error {
	if e.Mapping.Deletes != mapping.MarkDeleted && e.Mapping.Deletes != mapping.IgnoreDeleted {
		return e.remove(key)
	}
	e.forgetReject(key.String())
	w, ids := e.writer(e.tx.state), e.Keying.ids(key)
	old, err := w.reader.record(ids)
	if old == nil || e.Gone[key.String()] {
		return err
	}
	if e.Gone[key.String()] = true; e.Mapping.Deletes == mapping.IgnoreDeleted {
		return nil
	}
	e.counts.Deleted++
	return e.rewrite(w, ids, append(fieldsOf(nil, old), field{[]byte(deletedField), document.NewString(time.Now().UTC().Format(timeLayout))}))
}

// rewrite replaces a stored record by fields that are already those of a record.
func (e *editor) rewrite(w *writer, ids []string, fields []field) error {
	d := &draft{ids: ids, record: tidy(fields)}
	err := w.render(d)
	if err == nil {
		_, err = e.save(d, true)
	}
	return err
}

// empty removes the records of a first copy. Those that were there before it stay.
func (e *editor) empty() error {
	e.forgetRejects()
	if e.Adopted {
		return nil
	}
	clear(e.Gone)
	return e.walk(func(_ string, ids []string) error {
		if len(e.tx.changes) >= removalsAtOnce && e.tx.writes() {
			return errMore
		}
		return e.removeRecord(ids)
	})
}

// settleKeying ends a first copy. If all the keys call for other names than the sample did, it empties the collection.
func (e *editor) settleKeying(seen *shape.Shape) (refill bool, err error) {
	whole := newKeying(e.Keying.Fields, seen)
	if e.Adopted || slices.Equal(whole.Kinds, e.Keying.Kinds) {
		e.Stale = e.Stale && e.Adopted
		return false, nil
	}
	if err = e.empty(); err == nil {
		e.Keying = whole
	}
	return true, err
}
