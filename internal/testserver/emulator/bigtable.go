// Package emulator runs Google's Bigtable emulator inside a test. It stands apart from package testserver
// so that other test binaries do not link it.
package emulator

import (
	"context"
	"math"
	"slices"

	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"
	"cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"cloud.google.com/go/bigtable/bttest"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/decant/decant/bigtablemap"
	"github.com/decant/decant/internal/bigtableapi"
	"github.com/decant/decant/internal/testserver"
)

// Address is that of the table that the methods of Bigtable work on.
const Address = "bigtable://project/instance/table"

// Bigtable is a running emulator.
type Bigtable struct {
	// Host is the value for BIGTABLE_EMULATOR_HOST.
	Host   string
	Client *bigtableapi.Client
}

// StartBigtable starts an emulator with no table. It stops with the test.
func StartBigtable(t testserver.TB, options ...grpc.ServerOption) *Bigtable {
	t.Helper()
	server, err := bttest.NewServer("127.0.0.1:0", append(options, grpc.MaxRecvMsgSize(math.MaxInt32))...)
	check(t, err)
	t.Cleanup(server.Close)
	b := &Bigtable{Host: server.Addr}
	b.Client, err = bigtableapi.Dial(context.Background(), Address, bigtableapi.WriteScope, b.Options()...)
	check(t, err)
	t.Cleanup(func() { _ = b.Client.Close() })
	return b
}

// Options lead a client to the emulator, with no credentials.
func (b *Bigtable) Options() []option.ClientOption {
	return []option.ClientOption{
		option.WithEndpoint("passthrough:///" + b.Host), option.WithoutAuthentication(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())),
	}
}

// Create makes the table.
func (b *Bigtable) Create(t testserver.TB, granularity adminpb.Table_TimestampGranularity, families ...string) {
	t.Helper()
	table := &adminpb.Table{Granularity: granularity, ColumnFamilies: map[string]*adminpb.ColumnFamily{}}
	for _, family := range families {
		table.ColumnFamilies[family] = new(adminpb.ColumnFamily)
	}
	_, err := b.Client.Admin.CreateTable(context.Background(),
		&adminpb.CreateTableRequest{Parent: b.Client.InstanceName(), TableId: b.Client.Table, Table: table})
	check(t, err)
}

// Put stores cells.
func (b *Bigtable) Put(t testserver.TB, cells ...bigtablemap.Cell) {
	t.Helper()
	for len(cells) > 0 {
		rowKey := cells[0].RowKey
		n := slices.IndexFunc(cells, func(c bigtablemap.Cell) bool { return c.RowKey != rowKey })
		if n < 0 {
			n = len(cells)
		}
		var mutations []*bigtablepb.Mutation
		for _, cell := range cells[:n] {
			mutations = append(mutations, bigtableapi.SetCell(cell))
		}
		b.mutate(t, rowKey, mutations...)
		cells = cells[n:]
	}
}

// Delete removes a row.
func (b *Bigtable) Delete(t testserver.TB, rowKey string) {
	t.Helper()
	b.mutate(t, rowKey, &bigtablepb.Mutation{Mutation: &bigtablepb.Mutation_DeleteFromRow_{DeleteFromRow: new(bigtablepb.Mutation_DeleteFromRow)}})
}

func (b *Bigtable) mutate(t testserver.TB, rowKey string, mutations ...*bigtablepb.Mutation) {
	t.Helper()
	_, err := b.Client.Data.MutateRow(context.Background(),
		&bigtablepb.MutateRowRequest{TableName: b.Client.TableName(), RowKey: []byte(rowKey), Mutations: mutations})
	check(t, err)
}

func check(t testserver.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("Bigtable emulator: %v", err)
	}
}
