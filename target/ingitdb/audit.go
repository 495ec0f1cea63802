package ingitdb

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/firedoc"
	"github.com/decant/decant/target"
)

// Folder is a written folder, opened to report on it.
type Folder struct {
	store *store
	state *state
}

// Inspect opens the folder as it is now. It holds nothing that needs closing.
func (t *Target) Inspect(ctx context.Context) (*Folder, error) {
	s, err := t.open(ctx, target.Options{Mode: target.Read})
	if err != nil {
		return nil, err
	}
	st, err := s.view(ctx)
	if err == nil {
		_, err = s.definitions(st)
	}
	return &Folder{s, st}, err
}

// Rejections returns all those of a collection, by the text of their keys.
func (f *Folder) Rejections(collection string) map[string]*Rejection {
	if c := f.state.Collections[collection]; c != nil {
		return c.Rejects
	}
	return nil
}

// File returns the record file of a Firestore document. For one that shares a file, # and its encoded id follow.
func (f *Folder) File(path string) string {
	id := firedoc.Split(path).Collection()
	var d *Definition
	if f.store.given != nil {
		d = f.store.given.Find(id)
	} else if f.state.Inferred[id] != nil {
		d = f.state.definition(id)
	}
	if d == nil {
		return path
	}
	return d.label(keying{Fields: firedoc.KeyFields()}.ids(firedoc.Key(path)))
}

func (d *Definition) label(ids []string) string {
	if d.bundled() {
		return d.place(ids) + "#" + encodeName(ids[len(ids)-1])
	}
	return d.place(ids)
}

// WriteReport replaces .datatug-mirror/report.json, in a folder that mirrors Firestore.
func (f *Folder) WriteReport(text []byte) error {
	root, draft := f.store.root, reportFile+".tmp-"+strconv.Itoa(os.Getpid())
	if old, _ := root.read(reportFile); !root.has(outputFile) || slices.Equal(old, text) {
		return nil
	}
	if err := errors.Join(root.create(draft, text), root.flush(draft)); err != nil {
		return err
	}
	return rename(root.at(draft), root.at(reportFile))
}

// Audit checks the collections with these IDs for what no single record shows: their numbers of records, and
// foreign keys into one another. The findings hold no values.
func (f *Folder) Audit(ctx context.Context, ids []string) (findings []string, err error) {
	given := f.store.given
	if given == nil {
		return nil, nil
	}
	for _, id := range ids {
		d := given.Find(id)
		if d == nil || d.Unsupported != "" {
			continue
		}
		a := audit{store: f.store, definition: d}
		err := a.counts()
		for _, name := range slices.Sorted(maps.Keys(d.Columns)) {
			if other := d.Columns[name].ForeignKey; err == nil && slices.Contains(ids, other) {
				err = a.foreignKey(ctx, name, given.Find(other))
			}
		}
		if err != nil {
			return nil, err
		}
		findings = append(findings, a.findings...)
	}
	slices.Sort(findings)
	return findings, nil
}

type audit struct {
	store      *store
	definition *Definition
	findings   []string
}

func (a *audit) counts() error {
	d, counts := a.definition, map[string]int{}
	if d.minRecords == nil && d.maxRecords == nil {
		return nil
	}
	var err error
	if d.parent == nil {
		counts[d.base(nil)] = 0
	} else {
		err = a.store.walk(d.parent, func(_ string, ids []string) error {
			counts[d.base(ids)] = 0
			return nil
		})
	}
	err = errors.Join(err, a.store.walk(d, func(_ string, ids []string) error {
		counts[d.base(ids[:len(ids)-1])]++
		return nil
	}))
	for dir, n := range counts {
		if d.minRecords != nil && n < *d.minRecords {
			a.findings = append(a.findings, fmt.Sprintf("%s: %d records are fewer than min_records_count", dir, n))
		} else if d.maxRecords != nil && n > *d.maxRecords {
			a.findings = append(a.findings, fmt.Sprintf("%s: %d records are more than max_records_count", dir, n))
		}
	}
	return err
}

func (a *audit) foreignKey(ctx context.Context, column string, other *Definition) error {
	records, others := reader{store: a.store, definition: a.definition}, reader{store: a.store, definition: other}
	return a.store.walk(a.definition, func(_ string, ids []string) error {
		r, err := records.record(ids)
		v := r.Field(column)
		keys := []field{{value: v}}
		if v.Type == document.Array {
			keys = fieldsOf(nil, v.Data)
		}
		for _, key := range keys {
			if id := plainID(document.Canonical(key.value)); id != "" && err == nil {
				var text []byte
				if text, err = others.text([]string{id}); text == nil {
					a.findings = append(a.findings, fmt.Sprintf("%s: %q names no record of %s", a.definition.label(ids), column, other.ID))
					break
				}
			}
		}
		return errors.Join(err, ctx.Err())
	})
}
