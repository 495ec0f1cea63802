package bigtablecli

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"

	"github.com/decant/decant/internal/cli"
	"github.com/decant/decant/source"
	"github.com/decant/decant/source/bigtable"
)

// briefer is a source that can tell workers its options, with the mapping read and spans such as 24h resolved.
type briefer struct {
	*bigtable.Source
	options bigtable.Options
}

// Brief is not JSON, since a prefix may be any bytes.
func (b briefer) Brief() ([]byte, error) {
	var brief bytes.Buffer
	err := gob.NewEncoder(&brief).Encode(b.options)
	return brief.Bytes(), err
}

// OpenBriefer opens a job's source so that workers can join it.
func OpenBriefer(ctx context.Context, job *cli.Job) (source.Source, error) {
	options, err := readOptions(ctx, job.Flags)
	if err != nil {
		return nil, err
	}
	from, err := bigtable.Open(ctx, job.SourceAddress, options)
	return briefer{from, options}, err
}

// Join opens a source on a worker.
func Join(ctx context.Context, address string, brief []byte) (source.Source, error) {
	var options bigtable.Options
	if err := gob.NewDecoder(bytes.NewReader(brief)).Decode(&options); err != nil {
		return nil, fmt.Errorf("read the run's Bigtable options: %w", err)
	}
	return bigtable.Open(ctx, address, options)
}
