package firestore

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/googlerpc"
)

const service, scopeURL = "firestore.googleapis.com", "https://www.googleapis.com/auth/datastore"

var errNotARead = errors.New("decant only reads from Firestore")

// readOnly is the only way to the connection. It lets through the calls that read, and addresses them to the database.
type readOnly struct {
	conn     grpc.ClientConnInterface
	database Database
}

func (r readOnly) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	ctx, err := r.admit(ctx, method)
	if err != nil {
		return err
	}
	return r.conn.Invoke(ctx, method, request, reply, options...)
}

func (r readOnly) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	ctx, err := r.admit(ctx, method)
	if err != nil {
		return nil, err
	}
	return r.conn.NewStream(ctx, desc, method, options...)
}

func (r readOnly) admit(ctx context.Context, method string) (context.Context, error) {
	switch method {
	case pb.Firestore_RunQuery_FullMethodName, pb.Firestore_RunAggregationQuery_FullMethodName,
		pb.Firestore_BatchGetDocuments_FullMethodName, pb.Firestore_ListCollectionIds_FullMethodName,
		pb.Firestore_PartitionQuery_FullMethodName:
	default:
		return nil, fmt.Errorf("%s: %w", method, errNotARead)
	}
	route := "project_id=" + url.QueryEscape(r.database.Project) + "&database_id=" + url.QueryEscape(r.database.ID)
	headers := []string{"google-cloud-resource-prefix", r.database.resource(), "x-goog-request-params", route}
	if r.database.Emulator != "" {
		headers = append(headers, "authorization", "Bearer owner") // the emulator's word for an administrator
	}
	return metadata.AppendToOutgoingContext(ctx, headers...), nil
}

// classify gives an error of the server its class, and says what to do about it.
func (s *Source) classify(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	switch code := status.Code(err); code {
	case codes.Unauthenticated:
		return fault.Unavailable("read %s: %w; %s", s.database, err, googlerpc.LoginAdvice)
	case codes.PermissionDenied, codes.NotFound:
		return fault.Unavailable("read %s: %w; check the project and database, and that you have the role roles/datastore.viewer", s.database, err)
	case codes.Unavailable:
		if !s.answered.Load() {
			return fault.Unavailable("reach %s: %w; check the network, and FIRESTORE_EMULATOR_HOST if it is set", s.database, err)
		}
		fallthrough
	case codes.Internal, codes.DeadlineExceeded, codes.ResourceExhausted, codes.Aborted:
		return fault.Mark(fmt.Errorf("read %s: %w", s.database, err), fault.ErrTransient)
	case codes.FailedPrecondition, codes.InvalidArgument:
		if s.snapshotExpired(code) {
			return fault.Mark(fmt.Errorf("the snapshot's time is no longer served (%w); run again to read the rest as it is now, or with --restart for a new snapshot", err), fault.ErrIncomplete)
		}
	default:
	}
	return fmt.Errorf("read %s: %w", s.database, err)
}

// unsupported reports whether the server does not know a kind of request.
func unsupported(err error) bool {
	code := status.Code(err)
	return code == codes.Unimplemented || code == codes.InvalidArgument
}
