package bigtable

import "github.com/decant/decant/internal/googlerpc"

// The numbers of the fields of google.bigtable.v2.ReadRowsResponse, of its CellChunk, and of the wrappers of
// its optional names.
const (
	chunksField = 1

	rowKeyField    = 1
	familyField    = 2
	qualifierField = 3
	timeField      = 4
	valueField     = 6
	valueSizeField = 7
	resetField     = 8
	commitField    = 9

	wrappedField = 1
)

// piece is a CellChunk: a cell, or a part of one.
type piece struct {
	rowKey, family, qualifier, value []byte
	micros                           int64
	// named says that the qualifier is given, and split that the value goes on in the next piece.
	named, split  bool
	reset, commit bool
}

func (p *piece) parse(m googlerpc.Message) bool {
	*p = piece{}
	var f googlerpc.Field
	for m.Next(&f) {
		switch f.Number {
		case rowKeyField:
			p.rowKey = m.Bytes(f)
		case qualifierField:
			p.qualifier, p.named = m.Bytes(f).At(wrappedField), true
		case familyField:
			p.family = m.Bytes(f).At(wrappedField)
		case timeField:
			p.micros = int64(f.Word)
		case valueField:
			p.value = m.Bytes(f)
		case valueSizeField:
			p.split = f.Word != 0
		case resetField:
			p.reset = f.Word != 0
		case commitField:
			p.commit = f.Word != 0
		}
	}
	return m.Ended(f)
}

// feed adds the pieces of a response to the row, and calls finish each time that it is complete.
func (r *row) feed(response googlerpc.Message, finish func() error) error {
	var p piece
	var f googlerpc.Field
	for response.Next(&f) {
		if f.Number != chunksField {
			continue
		}
		if !p.parse(response.Bytes(f)) || !r.add(&p) {
			return errBrokenStream
		}
		if p.commit {
			if err := finish(); err != nil {
				return err
			}
			r.reset()
		}
	}
	if !response.Ended(f) {
		return errBrokenStream
	}
	return nil
}
