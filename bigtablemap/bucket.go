package bigtablemap

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"time"

	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	"google.golang.org/api/storage/v1"

	"github.com/decant/decant/fault"
)

const bucketTimeout = 50 * time.Second

// Bucket is a Cloud Storage bucket that holds mappings, one in each object.
type Bucket struct {
	name    string
	objects *storage.ObjectsService
}

// ObjectName returns the conventional name of a mapping's object, FAMILY/ENVIRONMENT/VERSION.json.
func ObjectName(family, environment, version string) string {
	return family + "/" + environment + "/" + version + ".json"
}

// OpenBucket prepares to use a bucket. Without options it uses the emulator that STORAGE_EMULATOR_HOST names,
// or else Google's application default credentials.
func OpenBucket(ctx context.Context, name string, options ...option.ClientOption) (*Bucket, error) {
	if host := os.Getenv("STORAGE_EMULATOR_HOST"); host != "" && len(options) == 0 {
		if !strings.Contains(host, "://") {
			host = "http://" + host
		}
		options = append(options, option.WithEndpoint(strings.TrimSuffix(host, "/")+"/storage/v1/"), option.WithoutAuthentication())
	}
	options = append([]option.ClientOption{option.WithScopes(storage.DevstorageReadWriteScope)}, options...)
	service, err := storage.NewService(ctx, options...)
	if err != nil {
		return nil, fault.Unavailable("open bucket %s: %w", name, err)
	}
	return &Bucket{name, service.Objects}, nil
}

// Load reads the mapping in an object. If there is no such object, the error is fs.ErrNotExist.
func (b *Bucket) Load(ctx context.Context, object string) (Mapping, error) {
	data, err := b.download(ctx, object)
	if err != nil {
		return Mapping{}, err
	}
	m, err := Parse(data)
	if err != nil {
		return Mapping{}, fault.Usage("%s: %w", b.url(object), err)
	}
	return m, nil
}

// Upload stores a mapping, unless the object exists. That is no error if it holds the same mapping, and a
// *ConflictError otherwise. The server decides, so of several uploads at once only one is stored.
func (b *Bucket) Upload(ctx context.Context, object string, m Mapping) error {
	err := b.insert(ctx, object, m, b.objects.Insert(b.name, &storage.Object{Name: object}).IfGenerationMatch(0))
	if !hasStatus(err, http.StatusPreconditionFailed) {
		return err
	}
	data, err := b.download(ctx, object)
	if err != nil {
		return err
	}
	existing, err := Parse(data)
	if diff := existing.Diff(m); err != nil || len(diff) > 0 {
		return &ConflictError{URL: b.url(object), Diff: diff, Invalid: err}
	}
	return nil
}

// Replace stores a mapping, whatever the object held.
func (b *Bucket) Replace(ctx context.Context, object string, m Mapping) error {
	return b.insert(ctx, object, m, b.objects.Insert(b.name, &storage.Object{Name: object}))
}

// ConflictError reports that an upload would replace something else.
type ConflictError struct {
	URL string
	// Diff leads from the stored mapping to the new one.
	Diff []string
	// Invalid says why the object is no valid mapping, or is nil.
	Invalid error
}

func (e *ConflictError) Error() string {
	if e.Invalid != nil {
		return fmt.Sprintf("%s exists and holds no valid mapping: %v", e.URL, e.Invalid)
	}
	return fmt.Sprintf("%s holds a different mapping (- stored, + new):\n%s", e.URL, strings.Join(e.Diff, "\n"))
}

func (b *Bucket) download(ctx context.Context, object string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	response, err := b.objects.Get(b.name, object).Context(ctx).Download()
	if hasStatus(err, http.StatusNotFound) {
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, fault.Unavailable("read %s: %w", b.url(object), err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, MaxSize+1))
	if err != nil {
		return nil, fault.Unavailable("read %s: %w", b.url(object), err)
	}
	return data, nil
}

func (b *Bucket) insert(ctx context.Context, object string, m Mapping, call *storage.ObjectsInsertCall) error {
	if err := m.Validate(); err != nil {
		return fault.Mark(err, fault.ErrUsage)
	}
	var body bytes.Buffer
	if err := json.NewEncoder(&body).Encode(m); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	if _, err := call.Media(&body, googleapi.ContentType("application/json"), googleapi.ChunkSize(0)).Context(ctx).Do(); err != nil {
		return fault.Unavailable("write %s: %w", b.url(object), err)
	}
	return nil
}

func (b *Bucket) url(object string) string { return "gs://" + b.name + "/" + object }

func hasStatus(err error, status int) bool {
	e, ok := errors.AsType[*googleapi.Error](err)
	return ok && e.Code == status
}
