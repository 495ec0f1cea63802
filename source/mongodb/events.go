package mongodb

import (
	"cmp"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/document"
	"github.com/decant/decant/source"
)

const (
	// commitSpread is how far apart in cluster time the shards are taken to log the commit of one transaction.
	commitSpread = source.Position(2) << 32
	// maxHeld ends the wait for a moment at which no transaction is open across shards.
	maxHeld = 200_000
	// maxFilterNames is the length at which the server's search of the list costs more than sending the event.
	maxFilterNames = 200
)

// harmless are the events that change no document.
var harmless = map[string]bool{
	"createIndexes": true, "dropIndexes": true, "modify": true, "shardCollection": true,
	"refineCollectionShardKey": true, "invalidate": true,
}

// events turns a change stream's events into changes, and holds them until their transactions are whole.
type events struct {
	database string
	// chosen is nil for all collections.
	chosen map[string]bool
	// next is the position before which everything was released.
	next source.Position
	held []source.Change
	// transactions are those with held changes, on a sharded cluster.
	transactions map[string]span
	// collection is the last name seen, kept to spare most events a look-up and a string.
	collection string
	wanted     bool
	keys       []byte
}

// span is the first and last time of a transaction's events.
type span struct{ first, last source.Position }

func newEvents(database string, collections []string, from source.Position) events {
	e := events{database: database, next: from, transactions: map[string]span{}}
	if collections != nil {
		e.chosen = map[string]bool{}
	}
	for _, name := range collections {
		e.chosen[name] = true
	}
	return e
}

// stages filter the stream, and cut each event down so that none can pass 16 MB.
func (e *events) stages(sharded bool) []bson.D {
	var fields bson.D
	names := []string{"operationType", "clusterTime", "ns", "to", "documentKey"}
	if sharded {
		names = append(names, "lsid", "txnNumber")
	}
	for _, name := range names {
		fields = append(fields, bson.E{Key: name, Value: 1})
	}
	if e.chosen == nil || len(e.chosen) > maxFilterNames {
		return []bson.D{doc("$project", fields)}
	}
	// The server pushes either form down into the oplog's scan, but makes nine tests of each name in a plain $in.
	chosen := slices.AppendSeq([]string{}, maps.Keys(e.chosen))
	filter := doc("$or", bson.A{
		doc("$expr", doc("$in", bson.A{"$ns.coll", doc("$literal", chosen)})),
		doc("operationType", doc("$in", bson.A{"rename", "dropDatabase", "invalidate"})),
	})
	return []bson.D{doc("$match", filter), doc("$project", fields)}
}

// add holds the changes of an event, and returns its time.
func (e *events) add(event document.Document) source.Position {
	var at source.Position
	var kind, from, to, key, session, number document.Value
	c := event.Cursor()
	for c.Next() {
		switch string(c.Name) {
		case "clusterTime":
			at = position(c.Value)
		case "operationType":
			kind = c.Value
		case "ns":
			from = c.Value
		case "to":
			to = c.Value
		case "documentKey":
			key = c.Value
		case "lsid":
			session = c.Value
		case "txnNumber":
			number = c.Value
		}
	}
	switch {
	case at < e.next:
	case key.Type == document.Object:
		e.hold(from.Document(), source.Change{Key: e.key(key.Data), Position: at, Inserted: string(kind.Text()) == "insert"})
		e.joinTransaction(session, number, at)
	case text(kind) == "dropDatabase":
		e.held = append(e.held, source.Change{Position: at})
	case !harmless[text(kind)]:
		for _, namespace := range []document.Document{from.Document(), to.Document()} {
			if text(namespace.Field("db")) == e.database {
				e.hold(namespace, source.Change{Position: at})
			}
		}
	}
	return at
}

var idFields = []string{document.IDField}

// key returns the key of a documentKey, without the shard key that it may hold. Many keys share one allocation.
func (e *events) key(documentKey document.Document) document.Key {
	const block = 32 << 10
	if cap(e.keys) < 2*len(documentKey) {
		e.keys = make([]byte, 0, max(block, 2*len(documentKey)))
	}
	key, ok := document.AppendKey(e.keys, documentKey, idFields)
	if !ok {
		return nil
	}
	e.keys = key[len(key):]
	return slices.Clip(key)
}

func (e *events) hold(namespace document.Document, change source.Change) {
	name := namespace.Field("coll")
	if name.Type != document.String {
		return
	}
	if string(name.Text()) != e.collection {
		e.collection = string(name.Text())
		e.wanted = e.chosen[e.collection] || e.chosen == nil && !internalName.MatchString(e.collection)
	}
	if e.wanted {
		change.Collection = e.collection
		e.held = append(e.held, change)
	}
}

func (e *events) joinTransaction(session, number document.Value, at source.Position) {
	if session.Type == document.Absent {
		return
	}
	id := string(session.Data) + string(number.Data)
	known, ok := e.transactions[id]
	if !ok {
		known.first = at
	}
	e.transactions[id] = span{known.first, at}
}

// release returns the held changes before a position, or before an earlier one if that would cut a transaction.
func (e *events) release(complete source.Position, final bool) source.Changes {
	spans := e.spans()
	if !final && len(e.held) < maxHeld {
		complete = betweenTransactions(spans, complete)
	}
	from := e.next
	e.next = max(e.next, complete)
	n := len(e.held)
	for n > 0 && e.held[n-1].Position >= e.next {
		n--
	}
	run := source.Changes{Changes: e.held[:n:n], Next: e.next}
	shareFirstPositions(run.Changes, spans, from)
	e.held = e.held[n:]
	maps.DeleteFunc(e.transactions, func(_ string, s span) bool { return s.last < e.next })
	return run
}

// spans returns the times that the transactions cover, in order, with those that overlap joined.
func (e *events) spans() (joined []span) {
	for _, s := range slices.SortedFunc(maps.Values(e.transactions), func(a, b span) int { return cmp.Compare(a.first, b.first) }) {
		if n := len(joined); n > 0 && s.first <= joined[n-1].last {
			joined[n-1].last = max(joined[n-1].last, s.last)
		} else {
			joined = append(joined, s)
		}
	}
	return joined
}

// betweenTransactions returns the last position up to complete that lies inside no transaction. Each shard logs its
// part of a commit at a time of its own, and no event says which part is the last, so a recent one counts as open.
func betweenTransactions(spans []span, complete source.Position) source.Position {
	for _, s := range spans {
		if s.last+commitSpread > complete {
			return min(s.first, complete)
		}
	}
	return complete
}

// shareFirstPositions moves the changes inside a span to its start, so that no position among them cuts a transaction.
func shareFirstPositions(changes []source.Change, spans []span, earliest source.Position) {
	for i, c := range changes {
		for len(spans) > 0 && spans[0].last < c.Position {
			spans = spans[1:]
		}
		if len(spans) > 0 && spans[0].first <= c.Position {
			changes[i].Position = max(spans[0].first, earliest)
		}
	}
}
