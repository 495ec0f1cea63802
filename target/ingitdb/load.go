package ingitdb

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/yamlfile"
	"github.com/decant/decant/mapping"
)

// maxInherits bounds a chain of base definitions, which may be a circle.
const maxInherits = 32

var rootID = regexp.MustCompile(`^[A-Za-z0-9]([\w.]*[A-Za-z0-9])?$`)

// LoadDefinitions reads the definitions of the inGitDB database in dir, and ignores its records.
// Errors are of the class fault.ErrUsage.
func LoadDefinitions(dir string) (*Definitions, error) {
	resolved, err := realPath(dir)
	if err != nil || !folder(resolved).has(rootListFile) {
		return nil, fault.Usage("%q holds no inGitDB definitions: it lacks %s", dir, rootListFile)
	}
	d := &Definitions{Dir: resolved, files: map[string][]byte{}}
	var roots map[string]string
	if err := d.read(rootListFile, &roots); err != nil {
		return nil, err
	}
	for _, id := range slices.Sorted(maps.Keys(roots)) {
		if err := d.loadRoot(id, roots[id]); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(d.keepYAML(configDir), d.checkTogether()); err != nil {
		return nil, err
	}
	slices.SortFunc(d.Collections, func(a, b *Definition) int { return cmp.Compare(a.ID, b.ID) })
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(d.files)) {
		fmt.Fprintf(sum, "%q%q", name, d.files[name])
	}
	d.Digest = hex.EncodeToString(sum.Sum(nil))
	return d, nil
}

func (d *Definitions) at(name string) string { return folder(d.Dir).at(name) }

func (d *Definitions) read(name string, out any) (err error) {
	d.files[name], err = yamlfile.Read(d.at(name), out)
	return err
}

// keepYAML adds the YAML files of a folder, such as views, to those that are copied.
func (d *Definitions) keepYAML(dir string) error {
	entries, err := folder(d.Dir).list(dir)
	for _, entry := range entries {
		if name := path.Join(dir, entry.Name()); err == nil && !entry.IsDir() && path.Ext(name) == ".yaml" {
			d.files[name], err = mapping.ReadFile(d.at(name))
		}
	}
	return fault.Mark(err, fault.ErrUsage)
}

// inside reports whether a folder named by a definition lies in the database, and not among the state of a tool.
func inside(dir string) bool {
	top, _, _ := strings.Cut(strings.ToLower(path.Clean(dir)), "/")
	return filepath.IsLocal(dir) && !strings.ContainsAny(dir, `*\`) && !slices.Contains([]string{stateDir, mirrorDir, configDir, ".git"}, top)
}

func (d *Definitions) loadRoot(id, dir string) error {
	dedicated, shared := path.Join(dir, schemaDir), path.Clean(dir)
	switch {
	case strings.HasSuffix(id, ".*"):
		d.Collections = append(d.Collections, &Definition{ID: id, Unsupported: "it imports another database"})
		return nil
	case !rootID.MatchString(id):
		return fault.Usage("%s: the id %q must be ASCII letters and digits, with only . and _ between them", d.at(rootListFile), id)
	case !inside(dir):
		return fault.Usage("%s: the folder %q of %q must lie inside the database", d.at(rootListFile), dir, id)
	case !folder(d.Dir).has(path.Join(shared, definitionFile)):
		return d.load(&Definition{ID: id, folder: shared}, dedicated, false)
	case folder(d.Dir).has(path.Join(dedicated, definitionFile)):
		return fault.Usage("%s has a definition both in itself and in %s; keep one", d.at(dir), schemaDir)
	}
	root := &Definition{ID: id, folder: shared}
	if path.Base(path.Dir(shared)) == ".collections" {
		root.folder = path.Dir(path.Dir(shared))
	}
	return d.load(root, shared, true)
}

// load completes c from the definition in a folder, and loads those below it.
func (d *Definitions) load(c *Definition, schema string, shared bool) error {
	file := path.Join(schema, definitionFile)
	text, err := d.readInherited(file, 0)
	if err != nil {
		return err
	}
	if err := c.take(text); err != nil {
		return fault.Usage("%s: %w", d.at(file), err)
	}
	d.Collections = append(d.Collections, c)
	views, below := path.Join(schema, "views"), path.Join(schema, subSchemaDir)
	if shared {
		views, below = path.Join(schema, "$views"), schema
	}
	entries, err := folder(d.Dir).list(below)
	err = errors.Join(fault.Mark(err, fault.ErrUsage), d.keepYAML(views))
	for _, entry := range entries {
		name := entry.Name()
		if err == nil && entry.IsDir() && (!shared || name[0] != '$' && folder(d.Dir).has(path.Join(below, name, definitionFile))) {
			err = d.load(&Definition{ID: c.ID + "/" + name, parent: c, folder: name}, path.Join(below, name), shared)
		}
	}
	return err
}

func (d *Definitions) readInherited(file string, depth int) (text definitionText, err error) {
	if err = d.read(file, &text); err != nil || text.Inherits == "" {
		return text, err
	}
	from := path.Join(path.Dir(file), text.Inherits)
	if !filepath.IsLocal(from) || path.IsAbs(text.Inherits) || depth == maxInherits {
		return text, fault.Usage("%s: inherits must name a file inside the database, and not lead in a circle", d.at(file))
	}
	base, err := d.readInherited(from, depth+1)
	columns := map[string]Column{}
	maps.Copy(columns, base.Columns)
	maps.Copy(columns, text.Columns)
	text.Columns, text.RecordFile = columns, cmp.Or(text.RecordFile, base.RecordFile)
	return text, err
}

// take checks the text of a definition and adopts it.
func (d *Definition) take(text definitionText) error {
	if text.RecordFile == nil || len(text.Columns) == 0 {
		return errors.New("a definition needs record_file and at least one of columns")
	}
	d.file, d.Columns, d.minRecords, d.maxRecords = *text.RecordFile, text.Columns, text.MinRecords, text.MaxRecords
	if err := d.file.compile(); err != nil {
		return fmt.Errorf("record_file: %w", err)
	}
	if d.parent == nil {
		if d.folder = path.Join(d.folder, text.DataDir); !inside(d.folder) {
			return errors.New("data_dir must lie inside the database")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.Columns)) {
		column := d.Columns[name]
		if err := column.compile(); err != nil {
			return fmt.Errorf("the column %q: %w", name, err)
		}
		d.Columns[name] = column
	}
	d.Unsupported = d.file.unsupported()
	if d.parent != nil && (d.parent.Unsupported != "" || d.parent.bundled()) {
		d.Unsupported = "its parent " + d.parent.ID + " is not written one file per record"
	}
	return nil
}

func (f *recordFile) compile() (err error) {
	switch {
	case f.Name == "" || f.Format == "":
		return errors.New("it needs name, type and format")
	case f.Type != filePerRecord && f.Type != fileOfRecords && f.Type != fileOfList:
		return fmt.Errorf("type must be %q, %q or %q", filePerRecord, fileOfRecords, fileOfList)
	case !slices.Contains([]string{"yaml", "yml", "json", "toml", "markdown", "csv", "jsonl", "ingr"}, f.Format):
		return fmt.Errorf("the format %q is unknown; use yaml or json", f.Format)
	case f.RecordsDir != "" && (!inside(f.RecordsDir) || path.Clean(f.RecordsDir) != f.RecordsDir):
		return errors.New("records_dir must be . or a plain path inside the collection's folder")
	case f.KeyEncoding != "" && f.KeyEncoding != "none" && f.KeyEncoding != keyEncoding:
		return errors.New("key_encoding must be none or " + keyEncoding)
	case f.ExcludeRegex != "":
		f.exclude, err = regexp.Compile(f.ExcludeRegex)
	}
	return err
}

func (c *Column) compile() error {
	switch {
	case !columnTypes.MatchString(c.Type):
		return fmt.Errorf("the type %q is unknown; use string, int, float, bool, date, time, datetime, any, []TYPE or map[string]TYPE", c.Type)
	case c.Required && c.RequiredWhen != "":
		return errors.New("it cannot have both required and required_when")
	}
	c.allowed = nil
	for i := range c.Enum {
		value, err := fromYAML(&c.Enum[i])
		if err != nil {
			return fmt.Errorf("enum: %w", err)
		}
		c.allowed = append(c.allowed, value)
	}
	return nil
}

// checkTogether checks what no one definition shows.
func (d *Definitions) checkTogether() error {
	owners := map[string]string{}
	for _, c := range d.Collections {
		for name, column := range c.Columns {
			if key := column.ForeignKey; key != "" && (strings.Contains(key, "/") || d.Find(key) == nil) {
				return fault.Usage("%s: the column %q of %q has the foreign key %q, which is no root collection", d.Dir, name, c.ID, key)
			}
		}
		if c.Unsupported != "" {
			continue
		}
		layout := strings.ToLower(c.layout())
		if other := owners[layout]; other != "" {
			return fault.Usage("%s: %q and %q keep their records in the same files; give each its own folder", d.Dir, other, c.ID)
		}
		owners[layout] = c.ID
	}
	return nil
}
