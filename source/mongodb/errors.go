package mongodb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/source"
)

// The server's error codes.
const (
	codeUnauthorized         = 13
	codeAuthenticationFailed = 18
	codeKeyNotFound          = 211
)

var (
	transientCodes = []int32{
		6, 7, 89, 9001, // a host behind the server cannot be reached
		24, 50, 202, 262, 462, // a lock, a time limit or an overloaded server
		43, 175, 237, 11601, // the cursor or the operation was killed
		63, 150, 234, 249, 13388, // a shard's routing table is stale
		91, 189, 10107, 11600, 11602, 13435, 13436, // an election or a shutdown
		133, 134, // no member or no majority is there yet
		136,             // a capped collection overtook the cursor
		codeKeyNotFound, // the keys that sign cluster times have not arrived
	}
	// streamLostCodes are ChangeStreamFatalError, ChangeStreamHistoryLost and CappedPositionLost.
	streamLostCodes = []int32{280, 286, 136}
	// snapshotLostCodes are SnapshotTooOld, SnapshotUnavailable, StaleChunkHistory, MigrationConflict,
	// and InvalidOptions from a server or a collection that has no snapshot reads.
	snapshotLostCodes = []int32{239, 246, 250, 272, 72}
)

// answer returns the server's answer if err holds one. Otherwise its code is zero.
func answer(err error) mongo.CommandError {
	if e, ok := errors.AsType[mongo.CommandError](err); ok && e.Code != 0 {
		return e
	}
	e, _ := errors.AsType[driver.Error](err)
	return mongo.CommandError{Code: e.Code, Name: e.Name, Message: e.Message, Labels: e.Labels}
}

func hasCode(err error, codes []int32) bool { return slices.Contains(codes, answer(err).Code) }

// refused reports whether the server answered with an error that asking again would not mend.
func refused(err error) bool {
	e := answer(err)
	return e.Code != 0 && !slices.Contains(transientCodes, e.Code) && !e.HasErrorLabel("ResumableChangeStreamError")
}

// explain turns the driver's error into one for the engine. It leaves out the server's message, which may quote documents.
func (s *Source) explain(ctx context.Context, action string, err error) error {
	e := answer(err)
	name := fmt.Sprintf("%s (code %d)", cmp.Or(e.Name, "an error"), e.Code)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, source.ErrCursorLost), errors.Is(err, mongo.ErrClientDisconnected):
		return fmt.Errorf("%s: %w", action, err)
	case e.Code == 0:
		return fault.Mark(fmt.Errorf("%s: %w", action, plainly(err)), fault.ErrTransient)
	case e.Code == codeUnauthorized:
		return fault.Unavailable("%s: not authorized; put in the address a user that has the role read on %q", action, s.db.Name())
	case e.Code == codeAuthenticationFailed:
		return fault.Unavailable("%s: authentication failed; check the user and the password, "+
			"and add ?authSource=admin to the address if the user was created there", action)
	case refused(err):
		return fmt.Errorf("%s: MongoDB answered %s; the server's log has the details", action, name)
	}
	return fault.Mark(fmt.Errorf("%s: MongoDB answered %s", action, name), fault.ErrTransient)
}

// plainly replaces the driver's account of the whole deployment, when it finds no server, with the first cause in it.
func plainly(err error) error {
	selection, ok := errors.AsType[topology.ServerSelectionError](err)
	if !ok {
		return err
	}
	for _, server := range selection.Desc.Servers {
		if server.LastError != nil {
			return fmt.Errorf("no suitable server answers: %w", server.LastError)
		}
	}
	return errors.New("no suitable server answers, or the replica set has no primary")
}

// explainRead is explain for a read of a selection, which may have failed for its query.
func (s *Source) explainRead(ctx context.Context, selection source.Selection, err error) error {
	name := selection.Collection.Name
	if selection.Query != nil && refused(err) && answer(err).Code != codeUnauthorized {
		// This reads no document, so its error is about the query alone and safe to show.
		filter := both(selection.Query, doc("_id", doc("$in", bson.A{})))
		if _, err := s.all(ctx, findCommand(name, filter, bson.E{Key: "hint", Value: doc("$natural", 1)})); refused(err) {
			return fault.Usage("MongoDB refuses the query of %q: %s; mend it in the mapping", name, answer(err).Message)
		}
	}
	return s.explain(ctx, fmt.Sprintf("read %q", name), err)
}

func (s *Source) openError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	action := "open MongoDB at " + strings.Join(s.hosts, ",")
	if answer(err).Code == 0 {
		err = fmt.Errorf("%w; check that the server runs there, and add ?directConnection=true to the address "+
			"if its replica set goes by host names that this machine cannot reach", plainly(err))
	}
	return fault.Mark(s.explain(ctx, action, err), fault.ErrUnavailable)
}
