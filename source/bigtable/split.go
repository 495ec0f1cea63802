package bigtable

import (
	"context"
	"errors"
	"io"

	"cloud.google.com/go/bigtable/apiv2/bigtablepb"

	"github.com/decant/decant/source"
)

// chunksPerReader leaves work for a reader whose chunk turns out small. But a reader idles while the end of its
// chunk is stored, so it gets a second one only if each has about chunkBytes.
const chunksPerReader, chunkBytes = 4, 32 << 20

// keySample is one request for keys that lie about evenly apart. It serves every family, and runs while the target
// is prepared.
type keySample struct {
	done chan struct{}
	// keys are from the rows that the source covers, and about size bytes lie between them.
	keys [][]byte
	size int64
	err  error
}

// Split implements source.Splitter. It cuts at the keys that the server samples.
func (s *Source) Split(ctx context.Context, _ source.Selection, readers int) ([]source.Chunk, error) {
	sampled := s.sampling.Load()
	if sampled == nil || sampled.await(ctx) != nil {
		sampled = s.beginSampling(ctx)
	}
	if err := sampled.await(ctx); err != nil {
		return nil, err
	}
	parts := len(sampled.keys) + 1
	n := min(parts, readers*chunksPerReader, max(readers, int(sampled.size/chunkBytes)))
	var chunks []source.Chunk
	var start []byte
	for i := 1; i < n; i++ {
		end := sampled.keys[i*parts/n-1]
		chunks, start = append(chunks, span{start, end}.chunk()), end
	}
	return append(chunks, span{start: start}.chunk()), nil
}

// beginSampling sends the request, which ends with the context or the connection at the latest.
func (s *Source) beginSampling(ctx context.Context) *keySample {
	out := &keySample{done: make(chan struct{})}
	go func() {
		defer close(out.done)
		out.keys, out.size, out.err = s.sampleKeys(ctx)
	}()
	return out
}

func (s *keySample) await(ctx context.Context) error {
	select {
	case <-s.done:
		return s.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Source) sampleKeys(ctx context.Context) (keys [][]byte, size int64, err error) {
	stream, err := s.client.Data.SampleRowKeys(s.client.DataContext(ctx),
		&bigtablepb.SampleRowKeysRequest{TableName: s.client.TableName(), AppProfileId: s.client.AppProfile})
	for offset := int64(0); err == nil; {
		var sample *bigtablepb.SampleRowKeysResponse
		if sample, err = stream.Recv(); len(sample.GetRowKey()) > 0 && s.rows.contains(sample.GetRowKey()) {
			keys, size = append(keys, sample.GetRowKey()), size+sample.GetOffsetBytes()-offset
		}
		offset = sample.GetOffsetBytes()
	}
	if !errors.Is(err, io.EOF) {
		return nil, 0, s.client.Classify(ctx, "sample the keys of", err)
	}
	return keys, size, nil
}
