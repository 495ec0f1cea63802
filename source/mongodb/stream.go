package mongodb

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/document"
	"github.com/decant/decant/source"
)

const (
	eventsPerReply = 5000
	// shortReplyBytes is small enough that the server would have found room for another event.
	shortReplyBytes = 1 << 20
	// The server waits shortestWait for the first event, so that a mirror with nothing to do learns it at once,
	// then longer each time.
	shortestWait = time.Millisecond
	longestWait  = time.Second
)

// errStaleInvalidate reports that the stream ended at an event before the position asked for.
var errStaleInvalidate = errors.New("the stream was invalidated before its start")

func streamCommand(settings bson.D, stages ...bson.D) bson.D {
	return bson.D{
		{Key: "aggregate", Value: 1},
		{Key: "pipeline", Value: append([]bson.D{doc("$changeStream", settings)}, stages...)},
		{Key: "cursor", Value: doc("batchSize", 0)},
	}
}

// probeStream finds out whether a change stream can be opened, and with which settings.
func (s *Source) probeStream(ctx context.Context) error {
	if s.server.Wire >= wireExpandedEvents {
		// The second, which the manual does not promise, spares the server describing each update.
		s.streamSettings = bson.D{{Key: "showExpandedEvents", Value: true}, {Key: "showRawUpdateDescription", Value: true}}
		if err := s.touchStream(ctx); !refused(err) {
			return err
		}
		s.streamSettings = s.streamSettings[:1]
	}
	return s.touchStream(ctx)
}

// touchStream opens a change stream and closes it again.
func (s *Source) touchStream(ctx context.Context) error {
	c, err := s.open(ctx, streamCommand(append(bson.D{}, s.streamSettings...)))
	if err == nil {
		c.close(ctx)
	}
	return err
}

// watcher is one call of Watch.
type watcher struct {
	*Source
	events
	visit func(source.Changes) error
	// visitErr tells the receiver's error from the server's.
	visitErr error
}

// Watch implements source.Streamer. It returns nil when the database is dropped.
func (s *Source) Watch(ctx context.Context, from source.Position, collections []string, visit func(source.Changes) error) error {
	if !s.streams || from == 0 {
		return errors.New("watch for changes: that needs a position, and a replica set on which the user may open change streams")
	}
	w := watcher{Source: s, events: newEvents(s.db.Name(), collections, from), visit: visit}
	// A new stream's token holds its start time whether or not the oplog has got there. Starting one tick early
	// makes a token at the position itself mean that it has.
	err := w.watch(ctx, from-1)
	if errors.Is(err, errStaleInvalidate) {
		err = w.watch(ctx, from)
	}
	switch {
	case err == nil || w.visitErr != nil:
		return w.visitErr
	case hasCode(err, streamLostCodes):
		return fmt.Errorf("the oplog no longer reaches back to %s: %w", w.next.Time().Format(time.RFC3339), source.ErrHistoryLost)
	}
	return s.explain(ctx, "watch for changes", err)
}

func (w *watcher) watch(ctx context.Context, start source.Position) error {
	settings := append(doc("startAtOperationTime", timestamp(start)), w.streamSettings...)
	c, err := w.open(ctx, streamCommand(settings, w.stages(w.server.sharded())...))
	if err != nil {
		return err
	}
	defer c.close(ctx)
	reply, _, err := c.reply(ctx, nil, 0) // the opening reply is empty, and says nothing of what is to come
	for wait := shortestWait; err == nil && !c.done(); wait = min(4*wait, longestWait) {
		c.replies.SetMaxAwaitTime(wait)
		if len(w.held) > 0 && !w.server.sharded() {
			c.replies.SetMaxAwaitTime(shortestWait)
		}
		var size int
		if reply, size, err = c.reply(ctx, reply[:0], eventsPerReply); err == nil {
			err = w.take(c, start, reply, len(reply) < eventsPerReply && size < shortReplyBytes)
		}
	}
	return err
}

// take passes on what a reply completes.
func (w *watcher) take(c *cursor, start source.Position, reply []document.Document, short bool) error {
	latest := tokenTime(c.token())
	for _, event := range reply {
		latest = max(latest, w.add(event))
	}
	if c.done() && latest < w.next {
		return errStaleInvalidate
	}
	// Everything before the latest time has come. So has everything at it, if one oplog was read to its end;
	// through mongos, another shard may still have events at that time.
	complete := latest
	if c.done() || short && !w.server.sharded() && (latest > start || len(reply) > 0) {
		complete++
	}
	run := w.release(complete, c.done())
	run.Drained = short && (len(w.held) == 0 || w.server.sharded())
	w.visitErr = w.visit(run)
	return w.visitErr
}
