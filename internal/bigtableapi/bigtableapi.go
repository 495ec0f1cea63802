// Package bigtableapi reaches one Bigtable table through the service's gRPC API.
//
// Google's hand-written client is not used. It holds each row whole in memory, exports metrics unless told not to,
// and links some two hundred packages that every run of decant would have to start.
package bigtableapi

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"time"

	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"
	"cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/decant/decant/bigtablemap"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/googlerpc"
)

// The OAuth scopes of the data API.
const (
	ReadScope  = "https://www.googleapis.com/auth/bigtable.data.readonly"
	WriteScope = "https://www.googleapis.com/auth/bigtable.data"
	adminScope = "https://www.googleapis.com/auth/bigtable.admin.table"
)

// Address names a table.
type Address struct {
	Project, Instance, Table string
	// AppProfile routes the requests; empty is the instance's default.
	AppProfile string
}

var addressForm = regexp.MustCompile(`^(?i:bigtable)://([\w.:-]+)/([\w.-]+)/([\w.-]+)/?(?:\?app_profile=([\w.-]+))?$`)

// ParseAddress reads bigtable://PROJECT/INSTANCE/TABLE[?app_profile=ID].
func ParseAddress(text string) (Address, error) {
	parts := addressForm.FindStringSubmatch(text)
	if parts == nil {
		return Address{}, fault.Usage("a Bigtable address has the form bigtable://PROJECT/INSTANCE/TABLE[?app_profile=ID]")
	}
	return Address{parts[1], parts[2], parts[3], parts[4]}, nil
}

func (a Address) String() string { return a.Project + "/" + a.Instance + "/" + a.Table }

// InstanceName returns the resource name of the instance.
func (a Address) InstanceName() string { return "projects/" + a.Project + "/instances/" + a.Instance }

// TableName returns the resource name of the table.
func (a Address) TableName() string { return a.InstanceName() + "/tables/" + a.Table }

// Client is a connection to the data and admin APIs.
type Client struct {
	Address
	Data  bigtablepb.BigtableClient
	Admin adminpb.BigtableTableAdminClient

	data, admin *grpc.ClientConn
}

// Dial connects lazily. Without options it uses the emulator that BIGTABLE_EMULATOR_HOST names, or else Google's
// application default credentials.
func Dial(ctx context.Context, text, scope string, options ...option.ClientOption) (*Client, error) {
	address, err := ParseAddress(text)
	if err != nil {
		return nil, err
	}
	data, err := dial(ctx, "bigtable.googleapis.com", scope, options)
	if err != nil {
		return nil, err
	}
	admin, err := dial(ctx, "bigtableadmin.googleapis.com", adminScope, options)
	if err != nil {
		return nil, errors.Join(err, data.Close())
	}
	return &Client{address, bigtablepb.NewBigtableClient(data), adminpb.NewBigtableTableAdminClient(admin), data, admin}, nil
}

func dial(ctx context.Context, host, scope string, options []option.ClientOption) (*grpc.ClientConn, error) {
	service := googlerpc.Service{Host: host, Scope: scope}
	if len(options) == 0 {
		service.Emulator = os.Getenv("BIGTABLE_EMULATOR_HOST")
	}
	conn, err := service.Dial(ctx, options...)
	if err != nil {
		return nil, fault.Unavailable("connect to Bigtable: %w", err)
	}
	return conn, nil
}

// Close ends the connection.
func (c *Client) Close() error { return errors.Join(c.data.Close(), c.admin.Close()) }

// DataContext adds the headers by which Google routes a request of the data API.
func (c *Client) DataContext(ctx context.Context) context.Context {
	return route(ctx, c.TableName(), url.Values{"table_name": {c.TableName()}, "app_profile_id": {c.AppProfile}})
}

// AdminContext does the same for a request of the admin API, in which field names the resource.
func (c *Client) AdminContext(ctx context.Context, field, resource string) context.Context {
	return route(ctx, c.InstanceName(), url.Values{field: {resource}})
}

func route(ctx context.Context, prefix string, params url.Values) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "google-cloud-resource-prefix", prefix, "x-goog-request-params", params.Encode())
}

// Schema returns the table's families and the granularity of its times.
func (c *Client) Schema(ctx context.Context) (*adminpb.Table, error) {
	table, err := c.Admin.GetTable(c.AdminContext(ctx, "name", c.TableName()),
		&adminpb.GetTableRequest{Name: c.TableName(), View: adminpb.Table_SCHEMA_VIEW})
	return table, c.Classify(ctx, "describe", err)
}

// FirstSchema is Schema for the first request, whose failure means that the table cannot be opened.
func (c *Client) FirstSchema(ctx context.Context) (*adminpb.Table, error) {
	const patience = 30 * time.Second
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	table, err := c.Schema(limited)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		err = fmt.Errorf("describe Bigtable table %s: no answer in %s", c.Address, patience)
	}
	return table, fault.Mark(err, fault.ErrUnavailable)
}

// Classify adds the action and the table to an error of the API, and marks its class. A nil error stays nil.
func (c *Client) Classify(ctx context.Context, action string, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	code := status.Code(err)
	err = fmt.Errorf("%s Bigtable table %s: %w", action, c.Address, err)
	switch {
	case Transient(code), code == codes.Internal: // gRPC reports a stream that was reset as Internal
		return fault.Mark(err, fault.ErrTransient)
	case code == codes.NotFound, code == codes.PermissionDenied, code == codes.Unauthenticated:
		return fault.Mark(err, fault.ErrUnavailable)
	}
	return err
}

// Transient reports whether a request or mutation that ended with code may succeed when it is sent again.
func Transient(code codes.Code) bool {
	return code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Aborted || code == codes.ResourceExhausted
}

// SetCell returns the mutation that stores a cell in its row.
func SetCell(cell bigtablemap.Cell) *bigtablepb.Mutation {
	return &bigtablepb.Mutation{Mutation: &bigtablepb.Mutation_SetCell_{SetCell: &bigtablepb.Mutation_SetCell{
		FamilyName: cell.Family, ColumnQualifier: []byte(cell.Qualifier), TimestampMicros: cell.Time.UnixMicro(), Value: cell.Value,
	}}}
}
