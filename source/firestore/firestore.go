// Package firestore reads a Cloud Firestore database, and cannot write to it.
//
// A collection is named by the collection ids of its path, as in "teams/events", and holds the documents below every
// parent. Each document is keyed by _path, and also has _id, the id of each ancestor (_teams_id), _create_time and
// _update_time. A reference is {"$ref": path}, a point {"$geo": {latitude, longitude}} and a vector {"$vector": [...]}.
package firestore

import (
	"context"
	"fmt"
	"math"
	"os"
	"regexp"
	"sync"
	"sync/atomic"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/firedoc"
	"github.com/decant/decant/internal/googlerpc"
)

// DefaultMaxReads is the budget that the command line gives a run.
const DefaultMaxReads = 10_000

// Options say what to read, and at what cost. The zero value reads everything.
type Options struct {
	// Budget limits the billed reads. Nil is no limit.
	Budget Budget
	// PageSize is how many documents one request asks for. With zero, pages start at 300 and grow while they are quick.
	PageSize int
	// Snapshot reads every document as it was when the run, or the one that it resumes, began.
	Snapshot bool
	// ReadAhead promises that whole scans follow each Catalog at once, and that there is no budget. Google's emulator
	// is then searched by all its names, and asked for documents meanwhile.
	ReadAhead bool
	// Restart makes the first run forget what an unfinished run noted.
	Restart bool
	// Path keeps to the documents at or below this document or collection.
	Path string
	// Only spares the search for other sub-collections than these. "name/**" also stands for those below name.
	Only []string
	// Declared lists the collections, instead of searching for them. With neither it nor Only, a run keeps to what
	// was last declared for its target.
	Declared *Declared
	// Emulator is the host and port of an emulator. The default is the variable FIRESTORE_EMULATOR_HOST.
	Emulator string
	// Client changes how Google's service is reached. By default, Application Default Credentials are used.
	Client []option.ClientOption
}

// Declared is a list of collections that is taken on trust.
type Declared struct {
	Collections []string `json:"collections"`
	// Paths keeps some of them to certain parents or documents, as in "teams/*/ext/calendar/events".
	Paths map[string][]string `json:"paths,omitempty"`
	// Revision stands for whatever else the list came with. A run does not resume one of another revision.
	Revision string `json:"revision,omitempty"`
}

// Database names what a source reads.
type Database struct {
	Project, ID string
	// Emulator is empty for Google's service.
	Emulator string
}

func (d Database) String() string { return "firestore://" + d.Project + "/" + d.ID }

func (d Database) resource() string { return "projects/" + d.Project + "/databases/" + d.ID }

var addressForm = regexp.MustCompile(`^(?i:firestore)://([\w.:-]+)(?:/([\w-]+|\(default\)))?/?$`)

func parseAddress(address string) (Database, error) {
	parts := addressForm.FindStringSubmatch(address)
	if parts == nil {
		return Database{}, fault.Usage("a Firestore address is firestore://PROJECT or firestore://PROJECT/DATABASE; to read a part of it, use --only or --path")
	}
	if parts[2] == "" {
		parts[2] = "(default)"
	}
	return Database{Project: parts[1], ID: parts[2]}, nil
}

// Source is an open database.
type Source struct {
	options  Options
	database Database
	// root is the name that every document's name starts with, before a slash.
	root   string
	under  firedoc.Path
	conn   *grpc.ClientConn
	client pb.FirestoreClient

	reads    atomic.Int64
	answered atomic.Bool
	// unpaged is set once the server proves to be Google's emulator.
	unpaged atomic.Bool

	// listing lets one Catalog run at a time.
	listing sync.Mutex
	mu      sync.Mutex
	note    note
	round   round
}

// Open prepares to read firestore://PROJECT or firestore://PROJECT/DATABASE. It reads nothing yet.
func Open(ctx context.Context, address string, options Options) (*Source, error) {
	database, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	if database.Emulator = options.Emulator; database.Emulator == "" {
		database.Emulator = os.Getenv("FIRESTORE_EMULATOR_HOST")
	}
	s := &Source{options: options, database: database, root: database.resource() + "/documents"}
	if err := s.checkOptions(); err != nil {
		return nil, err
	}
	api := googlerpc.Service{Host: service, Scope: scopeURL, Emulator: database.Emulator}
	if s.conn, err = api.Dial(ctx, options.Client...); err != nil {
		return nil, fault.Unavailable("open %s: %w", database, err)
	}
	s.client = pb.NewFirestoreClient(readOnly{s.conn, database})
	s.recall(nil)
	return s, nil
}

func (s *Source) checkOptions() (err error) {
	if size := s.options.PageSize; size < 0 || size > math.MaxInt32 {
		return fault.Usage("--page-size must be a positive number of documents, such as 300")
	}
	if s.options.Budget == nil {
		s.options.Budget = NewBudget(0)
	}
	if s.options.Path != "" {
		if s.under, err = firedoc.ParsePath(s.options.Path); err != nil {
			return fault.Usage("--path %q: %w; write it like teams/red or teams/red/events", s.options.Path, err)
		}
	}
	if s.options.Declared == nil {
		return nil
	}
	for collection, patterns := range s.options.Declared.Paths {
		for _, text := range patterns {
			if _, err := firedoc.ParsePattern(collection, text); err != nil {
				return fault.Usage("the path %q of %q: %w", text, collection, err)
			}
		}
	}
	return nil
}

// Database says what s reads.
func (s *Source) Database() Database { return s.database }

// Reads implements source.Metered. A request that broke off counts as if it had been served in full.
func (s *Source) Reads() int64 { return s.reads.Load() }

// Close ends the connection.
func (s *Source) Close() error {
	if err := s.conn.Close(); err != nil {
		return fmt.Errorf("close %s: %w", s.database, err)
	}
	return nil
}
