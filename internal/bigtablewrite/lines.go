package bigtablewrite

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/decant/decant/bigtablemap"
	"github.com/decant/decant/internal/bigtableapi"
	"github.com/decant/decant/internal/jsonerror"
)

const (
	maxLineBytes   = 64 << 20
	maxRowKeyBytes = 4 << 10
)

var familyForm = regexp.MustCompile(`^\w[\w.-]{0,63}$`)

// line is one line of input, on its way to the table.
type line struct {
	number, size int
	event        eventKey
	entry        *bigtablepb.MutateRowsRequest_Entry
	// err says why the line is not written.
	err error
}

type eventKey struct {
	rowKey, family string
	micros         int64
}

// readLines sends the lines that are not blank, until the input or the context ends.
func readLines(ctx context.Context, input io.Reader, mapper *bigtablemap.Mapper, lines chan<- *line) error {
	scanner := bufio.NewScanner(transform.NewReader(input, unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(nil, maxLineBytes)
	scanner.Split(linesOnce())
	number := 1
	for ; scanner.Scan(); number++ {
		text := bytes.TrimSpace(scanner.Bytes())
		if len(text) == 0 {
			continue
		}
		l := &line{number: number, size: len(text)}
		l.err = l.parse(text, mapper)
		select {
		case lines <- l:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("line %d is longer than %d MB; it and the lines after it are not written", number, maxLineBytes>>20)
	case err != nil:
		return fmt.Errorf("read line %d: %w", number, err)
	}
	return nil
}

// linesOnce is bufio.ScanLines without its search of the whole line after each read, which makes a long one quadratic.
func linesOnce() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

func (l *line) parse(text []byte, mapper *bigtablemap.Mapper) error {
	event, err := parseEvent(text)
	if err != nil {
		return err
	}
	cells, err := mapper.Cells(event)
	if err != nil {
		return err
	}
	l.event = eventKey{event.RowKey, event.Family, event.Time.UnixMicro()}
	l.entry = &bigtablepb.MutateRowsRequest_Entry{RowKey: []byte(event.RowKey)}
	for _, cell := range cells {
		l.entry.Mutations = append(l.entry.Mutations, bigtableapi.SetCell(cell))
	}
	return nil
}

func parseEvent(text []byte) (event bigtablemap.Event, err error) {
	var input struct {
		RowKey    string             `json:"row_key"`
		Family    string             `json:"family"`
		EventTime string             `json:"event_time"`
		Cells     map[string]*string `json:"cells"`
	}
	if err := json.Unmarshal(text, &input, json.MatchCaseInsensitiveNames(true), json.RejectUnknownMembers(true)); err != nil {
		_, cause := jsonerror.Explain(err)
		return event, fmt.Errorf("%s; each line is one object of row_key, family, event_time and cells", cause)
	}
	switch {
	case input.RowKey == "" || len(input.RowKey) > maxRowKeyBytes:
		return event, fmt.Errorf("row_key must have 1 to %d bytes", maxRowKeyBytes)
	case !familyForm.MatchString(input.Family):
		return event, errors.New("family must have 1 to 64 letters, digits, '_', '-' or '.', and start with neither of the last two")
	case len(input.Cells) == 0:
		return event, errors.New("cells must name at least one value")
	}
	event = bigtablemap.Event{RowKey: input.RowKey, Family: input.Family}
	for _, name := range slices.Sorted(maps.Keys(input.Cells)) {
		if input.Cells[name] == nil {
			return event, fmt.Errorf("cell %q is null, which Bigtable cannot store; leave it out", name)
		}
		event.Fields = append(event.Fields, bigtablemap.Field{Name: name, Value: *input.Cells[name]})
	}
	event.Time, err = parseTime(input.EventTime)
	return event, err
}

func parseTime(text string) (time.Time, error) {
	// RFC 3339 allows a space for the T, and small letters. Package time does not.
	t, err := time.Parse(time.RFC3339, strings.ToUpper(strings.Replace(text, " ", "T", 1)))
	switch {
	case err != nil:
		return t, errors.New("event_time must be an RFC 3339 time with its zone, such as 2024-05-01T10:00:00Z")
	case t.Unix() < 0:
		return t, errors.New("event_time is before 1970, which Bigtable cannot store")
	case t.Nanosecond()%int(time.Microsecond) != 0:
		return t, errTooFine
	}
	return t, nil
}

// Rounding could put two events into one cell, so it is left to whoever knows the data.
var errTooFine = errors.New("event_time is finer than the table keeps; round it to milliseconds")
