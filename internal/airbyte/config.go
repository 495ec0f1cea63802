package airbyte

import (
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/jsonerror"
	"github.com/decant/decant/internal/textfile"
	"github.com/decant/decant/source/rtdb"
)

const (
	defaultBufferSize = 10_000
	maxBufferSize     = 1_000_000
	maxFileBytes      = 16 << 20
)

type config struct {
	DatabaseName string  `json:"database_name"`
	Credentials  string  `json:"google_application_credentials"`
	Path         string  `json:"path"`
	BufferSize   float64 `json:"buffer_size"`

	address rtdb.Address
}

func loadConfig(file string) (config, error) {
	c := config{BufferSize: defaultBufferSize}
	if err := load("--config", file, &c); err != nil {
		return c, err
	}
	switch c.DatabaseName = strings.TrimSpace(c.DatabaseName); {
	case c.DatabaseName == "":
		return c, fault.Usage("%s: database_name is required", file)
	case c.BufferSize < 1:
		return c, fault.Usage("%s: buffer_size must be at least 1", file)
	}
	address := c.DatabaseName
	if !strings.Contains(address, "://") {
		address = "rtdb://" + address
	}
	var err error
	if c.address, err = rtdb.ParseAddress(address); err != nil {
		return c, fault.Usage("%s: database_name: %w", file, err)
	}
	path, err := rtdb.ParsePath(c.Path)
	c.address.Path = slices.Concat(c.address.Path, path)
	return c, err
}

func (c config) streamName() string {
	name := c.address.Name()
	if path := c.address.Path; len(path) > 0 {
		name = path[len(path)-1]
	}
	return strings.ReplaceAll(name, "-", "_")
}

func (c config) node() string { return c.address.Name() + c.address.Path.String() }

func (c config) connect() (*rtdb.Client, error) {
	// The key is never nil, so a connector never falls back on the credentials of the machine that runs it.
	return rtdb.NewClient(c.address, rtdb.Options{Credentials: []byte(c.Credentials), PageSize: int(min(c.BufferSize, maxBufferSize))})
}

// load reads one of the protocol's JSON files, whose unknown fields are allowed.
func load[T any](flag, file string, into *T) error {
	if file == "" {
		return fault.Usage("%s FILE is required", flag)
	}
	f, err := textfile.Open(file)
	if err != nil {
		return fault.Usage("%s: %w", flag, err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	switch {
	case err != nil:
		return fault.Usage("%s: %w", file, err)
	case len(text) > maxFileBytes:
		return fault.Usage("%s is larger than %d MB; check that it is the file for %s", file, maxFileBytes>>20, flag)
	}
	if err := json.Unmarshal(text, into, json.MatchCaseInsensitiveNames(true)); err != nil {
		offset, cause := jsonerror.Explain(err)
		return fault.Usage("%s:%d: %s", file, textfile.Line(file, int64(offset)), cause)
	}
	return nil
}
