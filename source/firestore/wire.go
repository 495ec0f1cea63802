package firestore

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/decant/decant/internal/firedoc"
	"github.com/decant/decant/internal/googlerpc"
)

// The numbers of the fields of the messages in google.firestore.v1.
const (
	// RunQueryResponse and BatchGetDocumentsResponse; the second only.
	documentField, readTimeField = 1, 4
	// Document.
	documentNameField, fieldsField, createTimeField, updateTimeField = 1, 2, 3, 4
	// ArrayValue and MapValue.
	itemsField = 1
	// The entry of a map.
	keyField, valueField = 1, 2
	// Timestamp.
	secondsField, nanosField = 1, 2
	// LatLng.
	latitudeField, longitudeField = 1, 2
)

// The fields of Value, of which it has one.
const (
	booleanValue   = 1
	integerValue   = 2
	doubleValue    = 3
	referenceValue = 5
	mapValue       = 6
	geoPointValue  = 8
	arrayValue     = 9
	timestampValue = 10
	nullValue      = 11
	stringValue    = 17
	bytesValue     = 18
)

// stored is a document as the server sent it.
type stored struct {
	// text spells the path.
	text    string
	path    firedoc.Path
	message googlerpc.Message
}

// visitStored visits the document in the reply to a query or a get, if it has one.
func (s *Source) visitStored(reply googlerpc.Message, visit func(stored) error) error {
	var f googlerpc.Field
	for reply.Next(&f) {
		if f.Number != documentField {
			continue
		}
		message := reply.Bytes(f)
		text, inside := strings.CutPrefix(string(message.At(documentNameField)), s.root+"/")
		if path := firedoc.Split(text); inside && len(path) > 0 && path.IsDocument() && utf8.ValidString(text) {
			return visit(stored{text, path, message})
		}
		return fmt.Errorf("read %s: the server sent %q, which is no document of this database; name the project by its id, not its number", s.database, text)
	}
	if !reply.Ended(f) {
		return fmt.Errorf("read %s: %w", s.database, errMalformed)
	}
	return nil
}

func timeOf(timestamp googlerpc.Message) time.Time {
	return time.Unix(int64(timestamp.Find(secondsField).Word), int64(timestamp.Find(nanosField).Word))
}
