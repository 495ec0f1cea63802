package purrito

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/yamlfile"
)

// setup is what either the flags or a setup file give.
type setup struct {
	Postgres struct {
		Connection string `yaml:"connection"`
		// Database is never read: the connection names it.
		Database string `yaml:"db_name"`
		Schema   string `yaml:"schema_name"`
		Reset    bool   `yaml:"schema_reset"`
		Drop     bool   `yaml:"table_drop"`
		Truncate bool   `yaml:"table_truncate"`
	} `yaml:"postgres"`
	Mongo struct {
		Connection string `yaml:"connection"`
		Database   string `yaml:"db_name"`
	} `yaml:"mongo"`
	Tail      bool   `yaml:"tailing"`
	Start     string `yaml:"tailing_from"`
	Resume    bool   `yaml:"tailing_from_db"`
	Extras    bool   `yaml:"include_extra_props"`
	Typecheck bool   `yaml:"typecheck_auto"`
}

// settings is a whole command line.
type settings struct {
	setup
	setupFile, mapFile      string
	generate, version, help bool
	newSource               bool
	listen                  string

	// from is Start, once it is read.
	from time.Time
}

// shortFlags gives the long name for each of Purrito's short ones, which have several letters. -ts is its manual's -s.
var shortFlags = map[string]string{
	"-sf": "setup-file", "-cf": "collection-file", "-pg": "pg-connection", "-mdb": "mongo-connection", "-n": "mongo-db-name",
	"-sn": "schema-name", "-sr": "schema-reset", "-td": "table-drop", "-tt": "table-truncate", "-t": "tail", "-s": startFlag,
	"-ts": startFlag, "-tsdb": "start-from-tsdb", "-ex": "include-extra-properties", "-ta": "typecheck-auto", "-m": "map",
	"-v": "version", "-h": "help",
}

const (
	startFlag = "start"
	// lastPosition stands for -s without a date.
	lastPosition = "last"
	startLayout  = "2-1-06T15:4:5"
)

func (s *settings) define(flags *pflag.FlagSet) {
	flags.SortFlags = false
	text := func(to *string, short, usage string) { flags.StringVar(to, shortFlags[short], "", short+": "+usage) }
	toggle := func(to *bool, short, usage string) { flags.BoolVar(to, shortFlags[short], false, short+": "+usage) }
	text(&s.mapFile, "-cf", "the collection map, a `file`")
	text(&s.setupFile, "-sf", "a setup `file`, instead of the flags from -pg to -ta")
	text(&s.Postgres.Connection, "-pg", "the `address` of PostgreSQL")
	text(&s.Mongo.Connection, "-mdb", "the `address` of MongoDB")
	text(&s.Mongo.Database, "-n", "the `name` of the MongoDB database")
	text(&s.Postgres.Schema, "-sn", "the `name` of the schema (default: public)")
	toggle(&s.Postgres.Reset, "-sr", "first drop the mapped tables, and empty the purr_ tables")
	toggle(&s.Postgres.Drop, "-td", "first drop the mapped tables")
	toggle(&s.Postgres.Truncate, "-tt", "first empty the mapped tables")
	toggle(&s.Tail, "-t", "follow changes after the copy")
	text(&s.Start, "-s", "skip the copy and follow from this `date`, DD-MM-YYThh:mm:ss in local time; without a date, as -tsdb")
	toggle(&s.Resume, "-tsdb", "skip the copy and follow from where the last run stopped")
	toggle(&s.Extras, "-ex", "keep the fields that the map does not name in _extra_props")
	toggle(&s.Typecheck, "-ta", "has no effect")
	toggle(&s.generate, "-m", "write "+generatedFile+" from the last 100 documents of each collection")
	flags.BoolVar(&s.newSource, "new-source", false, "allow a source other than the one that the schema remembers")
	flags.StringVar(&s.listen, "listen", "", "serve /metrics and /healthz on this `host:port`")
	toggle(&s.version, "-v", "print the version")
	toggle(&s.help, "-h", "print this help")
}

// longForm respells a command line for pflag, which knows neither long short flags nor an optional next argument.
func longForm(args []string) ([]string, error) {
	out := slices.Clone(args)
	for i, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		if long := shortFlags[name]; long != "" {
			out[i] = "--" + long + arg[len(name):]
		} else if strings.HasPrefix(name, "-") && !strings.HasPrefix(name, "--") {
			return nil, fmt.Errorf("unknown flag: %s", name)
		}
		if out[i] == "--"+startFlag && (i+1 == len(args) || strings.HasPrefix(args[i+1], "-")) {
			out[i] += "=" + lastPosition
		}
	}
	return out, nil
}

func parseFlags(flags *pflag.FlagSet, args []string) error {
	args, err := longForm(args)
	if err == nil {
		err = flags.Parse(args)
	}
	if err == nil && flags.NArg() > 0 {
		err = errors.New("there is an argument without a flag; quote an address that has spaces")
	}
	flags.Visit(func(f *pflag.Flag) {
		if value := f.Value.String(); err == nil && (value == "" || strings.HasPrefix(value, "--")) {
			err = fmt.Errorf("--%s needs a value", f.Name)
		}
	})
	return err
}

// complete chooses between the flags and the setup file as Purrito does, and says which of them it ignores.
func (s *settings) complete(warn func(string, ...any)) error {
	switch connected := s.Mongo.Connection != "" && s.Mongo.Database != "" && (s.Postgres.Connection != "" || s.generate); {
	case s.setupFile == "":
	case connected:
		warn("%s is ignored, since the flags give the connections", s.setupFile)
	default:
		if s.setup != (setup{}) {
			warn("%s replaces Purrito's other flags but -cf; put those settings in it, or give all of -pg, -mdb and -n", s.setupFile)
		}
		s.setup = setup{}
		if _, err := yamlfile.Read(s.setupFile, &s.setup); err != nil {
			return err
		}
	}
	// Purrito does not quote the name, so PostgreSQL folds it.
	s.Postgres.Schema = strings.ToLower(cmp.Or(s.Postgres.Schema, "public"))
	if err := cmp.Or(s.checkRequired(), s.readStart()); err != nil {
		return err
	}
	if s.Tail = s.Tail || s.skipsCopy(); s.empties() && s.skipsCopy() {
		warn("the tables are emptied, so everything is copied before changes are followed")
		s.Resume, s.from = false, time.Time{}
	}
	return nil
}

func (s *settings) checkRequired() error {
	switch {
	case s.Mongo.Connection == "":
		return fault.Usage("give the address of MongoDB with -mdb, or as mongo.connection in a setup file")
	case s.Mongo.Database == "":
		return fault.Usage("give the name of the MongoDB database with -n, or as mongo.db_name in a setup file")
	case s.generate:
	case s.Postgres.Connection == "":
		return fault.Usage("give the address of PostgreSQL with -pg, or as postgres.connection in a setup file")
	case s.mapFile == "":
		return fault.Usage("give the collection map with -cf; -m writes one")
	}
	return nil
}

func (s *settings) readStart() (err error) {
	switch strings.ToLower(s.Start) {
	case "", "false", "none", "0":
		return nil
	case lastPosition:
		s.Resume = true
		return nil
	}
	if seconds, notNumber := strconv.ParseFloat(s.Start, 64); notNumber == nil {
		s.from = time.Unix(int64(seconds), 0)
	} else if s.from, err = time.ParseInLocation(startLayout, s.Start, time.Local); err != nil {
		s.from, err = time.Parse(time.RFC3339, s.Start)
	}
	if err != nil {
		return fault.Usage("the start time %q is none of DD-MM-YYThh:mm:ss in local time, RFC 3339 and seconds since 1970", s.Start)
	}
	return nil
}

func (s *settings) empties() bool { return s.Postgres.Reset || s.Postgres.Drop || s.Postgres.Truncate }

func (s *settings) skipsCopy() bool { return s.Resume || !s.from.IsZero() }
