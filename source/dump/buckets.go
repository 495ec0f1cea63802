package dump

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/decant/decant/document"
)

const (
	// bucketsPrefix starts the name under which mongodump saves a time series, as the server stores it.
	bucketsPrefix = "system.buckets."
	// maxMeasurements is far above the thousand that a server puts in a bucket.
	maxMeasurements = 1 << 20
)

var errNoMetaField = errors.New("no .metadata.json of the same name gives its metaField")

// seriesReader gives the measurements that the buckets of a time series hold.
type seriesReader struct {
	reader
	// metaField is the name of what the measurements of a bucket share.
	metaField string

	// at is where the current bucket starts, and how many of its measurements have been given.
	at           place
	measurements []document.Document
	meta         document.Value
}

// asSeries makes a collection of buckets one of measurements. Metadata is what mongodump saved about it.
func (c collection) asSeries(metadata document.Document) collection {
	metaField, open := text(metadata.Field("options").Document().Field("timeseries").Document(), "metaField"), c.open
	c.open = func(at place) (reader, error) {
		buckets, err := open(at)
		return &seriesReader{reader: buckets, metaField: metaField, at: at}, err
	}
	return c
}

func (r *seriesReader) place() place {
	if r.at.Taken == 0 {
		return r.reader.place()
	}
	return r.at
}

func (r *seriesReader) next(dst []byte) (document.Document, error) {
	for r.at.Taken >= len(r.measurements) {
		if err := r.load(); err != nil {
			r.at.Taken = 0
			return nil, err
		}
	}
	fields := r.measurements[r.at.Taken]
	if r.at.Taken++; r.at.Taken == len(r.measurements) {
		r.at.Taken, r.measurements = 0, nil
	}
	dst, start := document.Begin(dst)
	if dst = append(dst, fields[lengthSize:len(fields)-1]...); r.meta.Type != document.Absent {
		dst = document.AppendField(dst, r.metaField, r.meta)
	}
	return document.End(dst, start), nil
}

func (r *seriesReader) load() error {
	r.at.Offset = r.reader.place().Offset
	bucket, err := r.reader.next(nil)
	if err != nil {
		return err
	}
	if r.meta = bucket.Field("meta"); r.meta.Type != document.Absent && r.metaField == "" {
		err = errNoMetaField
	} else {
		r.measurements, err = unpack(bucket)
	}
	if err != nil {
		return reject(bucket, r.at.Offset, fmt.Errorf("a bucket of the time series cannot be read: %w; sync from the server, or from a mongoexport file", err))
	}
	return nil
}

// field is the values of one name in a bucket.
type field struct {
	name []byte
	// next is as that of a column.
	next func() (document.Value, bool)
}

// unpack returns the measurements of a bucket, less what they share. In version 1, each field is an object whose
// names number the measurements. In versions 2 and 3, it is a compressed column.
func unpack(bucket document.Document) ([]document.Document, error) {
	control := bucket.Field("control").Document()
	if version, _ := control.Field("version").WholeNumber(); version < 1 || version > 3 {
		return nil, errColumn
	}
	var fields []field
	var columns []*column
	for name, v := range bucket.Field("data").Document().Fields() {
		switch {
		case v.Type == document.Object:
			fields = append(fields, field{name, numbered(v.Data)})
		case v.Type == document.Binary && v.Data[lengthSize] == columnSubtype:
			c := newColumn(v)
			fields, columns = append(fields, field{name, c.next}), append(columns, c)
		default:
			return nil, errColumn
		}
	}
	measurements, err := zip(fields)
	for _, c := range columns {
		if c.err != nil || c.at != len(c.data)-1 {
			err = errColumn
		}
	}
	if count, stated := control.Field("count").WholeNumber(); err != nil || len(measurements) == 0 || stated && count != int64(len(measurements)) {
		return nil, errColumn
	}
	return measurements, nil
}

func numbered(values document.Document) func() (document.Value, bool) {
	c, index := values.Cursor(), -1
	more := c.Next()
	return func() (document.Value, bool) {
		if index++; !more || string(c.Name) != strconv.Itoa(index) {
			return document.Value{}, more
		}
		v := c.Value
		more = c.Next()
		return v, true
	}
}

// zip makes documents of the fields' values, until all have ended.
func zip(fields []field) (measurements []document.Document, err error) {
	var all []byte
	for len(measurements) < maxMeasurements && len(all) <= document.MaxSize {
		var start int
		more := false
		all, start = document.Begin(all)
		for _, f := range fields {
			v, ok := f.next()
			if more = more || ok; v.Type != document.Absent {
				all = document.AppendField(all, f.name, v)
			}
		}
		if !more {
			return measurements, nil
		}
		// Every measurement has a time.
		if all = document.End(all, start); len(all)-start == emptySize || document.Document(all[start:]).ValidateStructure() != nil {
			break
		}
		measurements = append(measurements, all[start:])
	}
	return nil, errColumn
}
