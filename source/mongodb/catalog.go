package mongodb

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/zeebo/xxh3"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"github.com/decant/decant/document"
	"github.com/decant/decant/source"
)

// maxCollectionMarks keeps the identity small. One surviving collection is enough to know a database by.
const maxCollectionMarks = 100

// internalName matches the server's own collections, and the ones that it fills and then renames into place.
var internalName = regexp.MustCompile(`^(system\.|tmp\.agg_out\.|tmp\w{5}\.(rename|convertToCapped))`)

// listing is the server's description of a collection.
type listing struct {
	name, version string
	// stored is false for views and time series, which are computed as they are read.
	stored bool
	// ordered says that it can be read in the order of _id without sorting.
	ordered bool
	// heap says that its records are numbered in the order of insertion, and stay until they are deleted.
	heap bool
	// listedAt is a position at which all this held, or zero on a standalone server.
	listedAt source.Position
}

func newListing(d document.Document) listing {
	settings := d.Field("options").Document()
	indexed := d.Field("idIndex").Type == document.Object
	l := listing{name: text(d.Field("name")), stored: cmp.Or(text(d.Field("type")), "collection") == "collection"}
	l.ordered = l.stored && (indexed || settings.Field("clusteredIndex").Type != document.Absent)
	l.heap = l.stored && indexed && !settings.Field("capped").Equal(document.NewBool(true))
	if id, ok := d.Field("info").Document().Field("uuid").UUID(); ok {
		l.version = string(document.AppendUUID(nil, id))
	} else {
		l.version = strconv.FormatUint(xxh3.Hash(settings), 16)
	}
	return l
}

// text returns a string value, or nothing for a value of another type.
func text(v document.Value) string {
	if v.Type != document.String {
		return ""
	}
	return string(v.Text())
}

// list asks the primary where there is one, since a secondary may not know of a new collection yet.
func (s *Source) list(ctx context.Context, filter bson.D) (listings []listing, err error) {
	primary := *s
	primary.preference = readpref.PrimaryPreferred()
	err = s.db.Client().UseSession(ctx, func(ctx context.Context) error {
		return primary.each(ctx, bson.D{{Key: "listCollections", Value: 1}, {Key: "filter", Value: filter}}, func(d document.Document) bool {
			l := newListing(d)
			if at := mongo.SessionFromContext(ctx).OperationTime(); at != nil {
				l.listedAt = source.Position(at.T)<<32 + source.Position(at.I) + 1
			}
			listings = append(listings, l)
			return true
		})
	})
	return listings, err
}

// describe looks a collection up. MongoDB reads a missing one as empty, which must never pass for its content.
func (s *Source) describe(ctx context.Context, c source.Collection) (listing, error) {
	found, err := s.list(ctx, doc("name", c.Name))
	if err != nil {
		return listing{}, err
	}
	if len(found) == 0 || c.Version != "" && found[0].version != c.Version {
		return listing{}, fmt.Errorf("the collection was dropped or replaced: %w", source.ErrCursorLost)
	}
	return found[0], nil
}

// recall is describe from the last catalog, where that has the collection. It may have been replaced since.
func (s *Source) recall(ctx context.Context, c source.Collection) (listing, error) {
	if listings := s.listed.Load(); listings != nil {
		at, found := slices.BinarySearchFunc(*listings, c.Name, func(l listing, name string) int { return cmp.Compare(l.name, name) })
		if found && (*listings)[at].version == c.Version {
			return (*listings)[at], nil
		}
	}
	return s.describe(ctx, c)
}

// Catalog implements source.Source. A database that does not exist has no collections.
func (s *Source) Catalog(ctx context.Context) (source.Catalog, error) {
	listings, err := s.list(ctx, bson.D{})
	if err != nil {
		return source.Catalog{}, s.explain(ctx, "list the collections", err)
	}
	listings = slices.DeleteFunc(listings, func(l listing) bool { return internalName.MatchString(l.name) })
	slices.SortFunc(listings, func(a, b listing) int { return cmp.Compare(a.name, b.name) })
	s.listed.Store(&listings)

	catalog := source.Catalog{Identity: source.Identity{Kind: "mongodb", Name: s.db.Name(), Marks: s.marks(listings)}}
	if catalog.Identity.ID, err = s.deploymentID(ctx); err != nil {
		return source.Catalog{}, s.explain(ctx, "identify the server", err)
	}
	for _, l := range listings {
		catalog.Collections = append(catalog.Collections, source.Collection{
			Name: l.name, Version: l.version, Live: l.stored && s.streams,
			Unique: l.ordered && !s.server.sharded(), // each shard has its own index of _id
		})
	}
	return catalog, nil
}

// marks outlast a move to other hosts, or the replacement of every collection, though not both at once.
func (s *Source) marks(listings []listing) []string {
	var marks []string
	for _, l := range listings {
		if l.stored && len(marks) < maxCollectionMarks {
			marks = append(marks, l.version)
		}
	}
	marks = slices.Concat(marks, s.hosts, s.server.Hosts)
	slices.Sort(marks)
	return slices.Compact(marks)
}

// deploymentID returns the id of the replica set or cluster, or nothing if this user may not read it.
func (s *Source) deploymentID(ctx context.Context) (string, error) {
	if !s.server.replicated() {
		return "", nil
	}
	db, command, path := "admin", doc("replSetGetConfig", 1), document.Path{"config", "settings", "replicaSetId"}
	if s.server.sharded() {
		db, command, path = "config", doc("find", "version"), document.Path{"cursor", "firstBatch", "0", "clusterId"}
	}
	reply, err := s.run(ctx, s.db.Client().Database(db), command).Raw()
	if err != nil && !refused(err) {
		return "", err
	}
	return hex.EncodeToString(document.Document(reply).Value().Lookup(path).Data), nil
}
