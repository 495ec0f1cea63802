package bigtablemap

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/fsouza/fake-gcs-server/fakestorage"
)

func startBucket(t *testing.T) (*fakestorage.Server, *Bucket) {
	t.Helper()
	server, err := fakestorage.NewServerWithOptions(fakestorage.Options{Scheme: "http", Host: "127.0.0.1"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Stop)
	server.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: "maps"})
	t.Setenv("STORAGE_EMULATOR_HOST", server.URL())
	bucket, err := OpenBucket(t.Context(), "maps")
	if err != nil {
		t.Fatal(err)
	}
	return server, bucket
}

func expectStored(t *testing.T, bucket *Bucket, object string, want Mapping) {
	t.Helper()
	if got, err := bucket.Load(t.Context(), object); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("the bucket holds %+v, with the error %v; want %+v", got, err, want)
	}
}

func TestUploadKeepsTheNameAndFormOfTheObject(t *testing.T) {
	server, bucket := startBucket(t)
	name, mapping := ObjectName("front", "prod", "v1"), Mapping{Raws: shop.Raws}
	if _, err := bucket.Load(t.Context(), name); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing object gives %v", err)
	}
	if err := bucket.Upload(t.Context(), name, mapping); err != nil {
		t.Fatal(err)
	}
	object, err := server.GetObject("maps", "front/prod/v1.json")
	if want := `{"raws":{"ui":"user_id"},"mapped":null,"reversed":null}` + "\n"; err != nil || string(object.Content) != want {
		t.Errorf("the object holds %q, with the error %v", object.Content, err)
	}
	expectStored(t, bucket, name, mapping)
}

func TestOnlyReplaceChangesAStoredMapping(t *testing.T) {
	server, bucket := startBucket(t)
	for name, text := range map[string]string{"shop": shopText, "junk": "{"} {
		server.CreateObject(fakestorage.Object{ObjectAttrs: fakestorage.ObjectAttrs{BucketName: "maps", Name: name}, Content: []byte(text)})
	}
	if err := bucket.Upload(t.Context(), "shop", shop); err != nil {
		t.Errorf("uploading the same mapping gives %v", err)
	}
	changed := shop
	changed.Raws = map[string]string{"ui": "uid"}
	conflict, ok := errors.AsType[*ConflictError](bucket.Upload(t.Context(), "shop", changed))
	if !ok || !slices.Equal(conflict.Diff, []string{`- raws["ui"]: "user_id"`, `+ raws["ui"]: "uid"`}) {
		t.Errorf("uploading another mapping gives %v", conflict)
	}
	expectError(t, bucket.Upload(t.Context(), "junk", Mapping{}), "gs://maps/junk exists and holds no valid mapping")
	expectError(t, bucket.Replace(t.Context(), "shop", Mapping{Raws: map[string]string{"a": "x", "b": "x"}}), "ambiguous")
	expectStored(t, bucket, "shop", shop)

	if err := bucket.Replace(t.Context(), "shop", changed); err != nil {
		t.Fatal(err)
	}
	expectStored(t, bucket, "shop", changed)
}

func TestOneOfManyUploadsAtOnceIsStored(t *testing.T) {
	_, bucket := startBucket(t)
	stored := make(chan Mapping, 16)
	var group sync.WaitGroup
	for i := range cap(stored) {
		group.Go(func() {
			mapping := Mapping{Raws: map[string]string{"q": fmt.Sprint("name", i)}}
			if err := bucket.Upload(t.Context(), "race", mapping); err == nil {
				stored <- mapping
			} else {
				expectError(t, err, "holds a different mapping")
			}
		})
	}
	if group.Wait(); len(stored) != 1 {
		t.Fatalf("%d uploads succeeded", len(stored))
	}
	expectStored(t, bucket, "race", <-stored)
}
