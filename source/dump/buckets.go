package dump

import (
	"io"

	"github.com/decant/decant/document"
	"github.com/decant/decant/source"
)

// bucketsPrefix starts the name under which mongodump saves a time series, in the server's compressed form.
const bucketsPrefix = "system.buckets."

// bucketsReader gives one reject for a whole time series, so that it is reported and the other collections are copied.
type bucketsReader struct{ at place }

func openBuckets(at place) (reader, error) { return &bucketsReader{at}, nil }

func (r *bucketsReader) place() place { return r.at }
func (r *bucketsReader) size() int64  { return 1 }
func (r *bucketsReader) close()       {}

func (r *bucketsReader) next([]byte) (document.Document, error) {
	if r.at.Offset > 0 {
		return nil, io.EOF
	}
	r.at.Offset = 1
	return nil, rejection{source.Reject{
		Key:   document.NewKey(document.NewString("(every document)")),
		Cause: "mongodump saves a time series in a form that only the server reads; sync it from the server, or from a mongoexport file",
	}}
}
