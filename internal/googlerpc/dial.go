// Package googlerpc is what Firestore and Bigtable share: a gRPC connection to Google or to an emulator, and the
// reading of replies in place.
package googlerpc

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"google.golang.org/api/option"
	transport "google.golang.org/api/transport/grpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
)

// LoginAdvice says how to get credentials.
const LoginAdvice = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"

const (
	// streamWindow bounds what each stream buffers while the target is slow. Left to itself, gRPC grows it to 16 MB.
	streamWindow = 2 << 20
	connWindow   = 16 * streamWindow
	readBuffer   = 256 << 10
)

var tuning = []grpc.DialOption{
	grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
	grpc.WithStaticStreamWindowSize(streamWindow), grpc.WithStaticConnWindowSize(connWindow), grpc.WithReadBufferSize(readBuffer),
}

// Service is one of Google's APIs.
type Service struct {
	Host, Scope string
	// Emulator, if set, is the host and port that stand in for it. No credentials are looked for then.
	Emulator string
}

// Dial connects lazily. The options change how Google is reached; by default, Application Default Credentials are used.
func (s Service) Dial(ctx context.Context, options ...option.ClientOption) (*grpc.ClientConn, error) {
	if s.Emulator != "" {
		plain := append([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, tuning...)
		return grpc.NewClient("passthrough:///"+strings.TrimPrefix(s.Emulator, "http://"), plain...)
	}
	defaults := []option.ClientOption{
		option.WithEndpoint(s.Host + ":443"), option.WithScopes(s.Scope), option.WithTelemetryDisabled(),
		// Without pings, a stream whose connection died silently would wait forever.
		option.WithGRPCDialOption(grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: time.Minute})),
	}
	for _, o := range tuning {
		defaults = append(defaults, option.WithGRPCDialOption(o))
	}
	conn, err := transport.Dial(ctx, append(defaults, options...)...)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, LoginAdvice)
	}
	return conn, nil
}
