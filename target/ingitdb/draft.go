package ingitdb

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/decant/decant/document"
	"github.com/decant/decant/target"
)

// draft is a document on its way to a file.
type draft struct {
	key    document.Key
	ids    []string
	fields []field
	file   string
	record record
	text   []byte
	// rejection is nil for a document that can be written.
	rejection  *Rejection
	difference *target.Difference
}

func (c *collection) drafts(st *state, documents []document.Document) []*draft {
	keys := st.Collections[c.name].Keying
	drafts := make([]*draft, len(documents))
	var fields []field
	for i, source := range documents {
		d := new(draft)
		d.key, _ = document.AppendKey(nil, source, keys.Fields) // the engine gives every document its key
		d.ids = keys.ids(d.key)
		var err error
		if fields, err = c.projection.fields(fields[:0], source); err != nil {
			d.rejection = rejection(err.Error())
		}
		d.fields, drafts[i] = slices.Clone(fields), d
	}
	return drafts
}

// writer turns drafts into text. Each goroutine needs its own.
type writer struct {
	*collection
	types    map[string]string
	reader   *reader
	recorder recorder
	out      []byte
}

func (c *collection) writer(st *state) *writer {
	return &writer{collection: c, types: c.types(st), reader: c.reader(), recorder: recorder{tagged: c.projection.envelope != nil}}
}

func (w *writer) bare(column []byte) bool { return holdsTimes(w.types[string(column)]) }

// text returns the text of a record, which is valid until the next call.
func (w *writer) text(ids []string, r record) []byte {
	if w.definition.bundled() {
		w.out = w.definition.format().entry(w.out[:0], ids[len(ids)-1], r)
	} else {
		w.out = w.definition.format().file(w.out[:0], r)
	}
	return w.out
}

// render gives a draft its file and text, having checked that the text reads back as its record.
func (w *writer) render(d *draft) error {
	d.file, d.text = w.definition.place(d.ids), bytes.Clone(w.text(d.ids, d.record))
	switch back, err := w.reader.parse(d.ids, d.text); {
	case errors.Is(err, document.ErrTooDeep), errors.Is(err, document.ErrTooLarge):
		d.rejection = rejection("with its tags, it is too large or too deep to be read back")
	case err != nil || !bytes.Equal(back, d.record):
		return fmt.Errorf("%s: %w; nothing of its batch was written", shown(d.file), ErrRoundTrip)
	}
	return nil
}
