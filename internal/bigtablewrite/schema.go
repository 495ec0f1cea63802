package bigtablewrite

import (
	"context"
	"errors"
	"fmt"

	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/decant/decant/internal/bigtableapi"
)

// schema knows which events the table can take, and makes room for them if it may.
type schema struct {
	client *bigtableapi.Client
	create bool
	table  *adminpb.Table
}

func openSchema(ctx context.Context, client *bigtableapi.Client, create bool) (*schema, error) {
	table, err := client.FirstSchema(ctx)
	if status.Code(err) == codes.NotFound {
		if !create {
			return nil, fmt.Errorf("%w; --create makes a missing table", err)
		}
		_, err = client.Admin.CreateTable(client.AdminContext(ctx, "parent", client.InstanceName()),
			&adminpb.CreateTableRequest{Parent: client.InstanceName(), TableId: client.Table, Table: new(adminpb.Table)})
		table, err = afterCreating(ctx, client, "create", err)
	}
	return &schema{client, create, table}, err
}

// afterCreating reads the schema again. Another writer may have created the same thing first, which is as good.
func afterCreating(ctx context.Context, client *bigtableapi.Client, action string, err error) (*adminpb.Table, error) {
	if err != nil && status.Code(err) != codes.AlreadyExists {
		return nil, client.Classify(ctx, action, err)
	}
	return client.Schema(ctx)
}

// admit fails the line if the table cannot take it. Its own error means that no line can be written.
func (s *schema) admit(ctx context.Context, l *line) error {
	const milli = 1000
	switch _, known := s.table.GetColumnFamilies()[l.event.family]; {
	case l.err != nil:
	case l.event.micros%milli != 0 && s.table.GetGranularity() != adminpb.Table_MICROS:
		l.err = errTooFine
	case !known && !s.create:
		l.err = errors.New("the table has no family " + l.event.family + "; --create makes it")
	case !known:
		return s.addFamily(ctx, l.event.family)
	}
	return nil
}

// addFamily sets no garbage-collection rule, since every version of a cell is an event.
func (s *schema) addFamily(ctx context.Context, family string) (err error) {
	name := s.client.TableName()
	_, err = s.client.Admin.ModifyColumnFamilies(s.client.AdminContext(ctx, "name", name), &adminpb.ModifyColumnFamiliesRequest{
		Name: name,
		Modifications: []*adminpb.ModifyColumnFamiliesRequest_Modification{{
			Id: family, Mod: &adminpb.ModifyColumnFamiliesRequest_Modification_Create{Create: new(adminpb.ColumnFamily)},
		}},
	})
	s.table, err = afterCreating(ctx, s.client, "add family "+family+" to", err)
	return err
}
