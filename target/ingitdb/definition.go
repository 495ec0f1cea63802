package ingitdb

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/decant/decant/document"
)

const (
	configDir      = ".ingitdb"
	rootListFile   = configDir + "/root-collections.yaml"
	definitionFile = "definition.yaml"
	schemaDir      = ".collection"
	subSchemaDir   = "subcollections"
	recordsDir     = "$records"
	keyPlaceholder = "{key}"
	// idColumn takes a record's key as its value.
	idColumn = "$ID"

	filePerRecord = "map[string]any"
	fileOfRecords = "map[$record_id]map[$field_name]any"
	fileOfList    = "[]map[string]any"
)

// Definitions are those of one inGitDB database.
type Definitions struct {
	// Dir is their folder.
	Dir string
	// Collections is ordered by ID.
	Collections []*Definition
	// Digest changes when any of their files does.
	Digest string

	files map[string][]byte
}

// Find returns the definition with an ID, or nil.
func (d *Definitions) Find(id string) *Definition {
	if i := slices.IndexFunc(d.Collections, func(c *Definition) bool { return c.ID == id }); i >= 0 {
		return d.Collections[i]
	}
	return nil
}

// Definition describes one collection, below whichever parents.
type Definition struct {
	// ID is the collection ids of its path, such as "teams/ext/events".
	ID      string
	Columns map[string]Column
	// Unsupported, if not empty, says why its records cannot be written.
	Unsupported string

	parent *Definition
	// folder holds the data: inside the database for a root, and else inside the folder of each parent record.
	folder                 string
	file                   recordFile
	minRecords, maxRecords *int
}

// Column says what one field may hold.
type Column struct {
	Type         string      `yaml:"type"`
	Required     bool        `yaml:"required,omitempty"`
	RequiredWhen string      `yaml:"required_when,omitempty"`
	Formula      string      `yaml:"formula,omitempty"`
	Enum         []yaml.Node `yaml:"enum,omitempty"`
	MinValue     *float64    `yaml:"min_value,omitempty"`
	MaxValue     *float64    `yaml:"max_value,omitempty"`
	Length       *int        `yaml:"length,omitempty"`
	MinLength    *int        `yaml:"min_length,omitempty"`
	MaxLength    *int        `yaml:"max_length,omitempty"`
	ForeignKey   string      `yaml:"foreign_key,omitempty"`
	Format       string      `yaml:"format,omitempty"`

	Title      yaml.Node `yaml:"title,omitempty"`
	Titles     yaml.Node `yaml:"titles,omitempty"`
	ValueTitle yaml.Node `yaml:"valueTitle,omitempty"`
	Locale     yaml.Node `yaml:"locale,omitempty"`

	allowed []document.Value
}

var columnTypes = regexp.MustCompile(`^((\[\])?(string|bool|any|int|float|date|time|datetime)|map\[(string|int|number|bool|date|locale)\].+)$`)

// definitionText is a definition.yaml. The fields of type yaml.Node have no effect on records.
type definitionText struct {
	RecordFile *recordFile       `yaml:"record_file"`
	Columns    map[string]Column `yaml:"columns"`
	Inherits   string            `yaml:"inherits,omitempty"`
	DataDir    string            `yaml:"data_dir,omitempty"`
	MinRecords *int              `yaml:"min_records_count,omitempty"`
	MaxRecords *int              `yaml:"max_records_count,omitempty"`

	Titles             yaml.Node `yaml:"titles,omitempty"`
	ColumnsOrder       yaml.Node `yaml:"columns_order,omitempty"`
	PrimaryKey         yaml.Node `yaml:"primary_key,omitempty"`
	DefaultView        yaml.Node `yaml:"default_view,omitempty"`
	Readme             yaml.Node `yaml:"readme,omitempty"`
	ConflictResolution yaml.Node `yaml:"conflict_resolution,omitempty"`
	SourceSchema       yaml.Node `yaml:"source_schema,omitempty"`
	CacheControl       yaml.Node `yaml:"cache_control,omitempty"`
}

type recordFile struct {
	Name         string `yaml:"name"`
	Type         string `yaml:"type"`
	Format       string `yaml:"format"`
	RecordsDir   string `yaml:"records_dir,omitempty"`
	KeyEncoding  string `yaml:"key_encoding,omitempty"`
	ExcludeRegex string `yaml:"exclude_regex,omitempty"`

	ContentField    yaml.Node `yaml:"content_field,omitempty"`
	CSVCellEncoding yaml.Node `yaml:"csv_cell_encoding,omitempty"`

	exclude *regexp.Regexp
}

// unsupported says why records cannot be written in this way, or nothing.
func (f recordFile) unsupported() string {
	fixed := strings.Replace(f.Name, keyPlaceholder, "", 1)
	switch {
	case f.Format != "yaml" && f.Format != "yml" && f.Format != "json":
		return "its records are " + f.Format + ", not YAML or JSON"
	case f.Type == fileOfList:
		return "its records are a list, with no ids"
	case strings.ContainsAny(fixed, `{}/\`) || strings.HasPrefix(f.Name, "."):
		return "its file name is hidden, or has a slash or a placeholder besides one {key}"
	case (fixed != f.Name) != (f.Type == filePerRecord):
		return "its file name needs {key} for one file per record, and must not have it otherwise"
	}
	return ""
}

// bundled reports whether all the records below one parent share a file.
func (d *Definition) bundled() bool { return d.file.Type == fileOfRecords }

func (d *Definition) format() format {
	if d.file.Format == "json" {
		return jsonFormat
	}
	return yamlFormat
}

// base returns the folder of the record files below the given ancestors.
func (d *Definition) base(ancestors []string) string {
	dir := d.folder
	if last := len(ancestors) - 1; d.parent != nil {
		dir = path.Join(d.parent.base(ancestors[:last]), encodeName(ancestors[last]), dir)
	}
	switch {
	case d.bundled():
		return dir
	case d.file.RecordsDir != "":
		return path.Join(dir, d.file.RecordsDir)
	}
	return path.Join(dir, recordsDir)
}

// place returns the file of a record, given its id after those of its ancestors.
func (d *Definition) place(ids []string) string {
	last := len(ids) - 1
	return path.Join(d.base(ids[:last]), strings.Replace(d.file.Name, keyPlaceholder, encodeName(ids[last]), 1))
}

// layout differs between definitions that keep records in different files.
func (d *Definition) layout() string {
	return d.place(slices.Repeat([]string{"ID"}, strings.Count(d.ID, "/")+1)) + " as " + d.format().String()
}

// idOf returns the id of the record that a file of this name holds.
func (d *Definition) idOf(name string) (string, bool) {
	prefix, suffix, _ := strings.Cut(d.file.Name, keyPlaceholder)
	rest, starts := strings.CutPrefix(name, prefix)
	rest, ends := strings.CutSuffix(rest, suffix)
	if !starts || !ends || d.file.exclude != nil && d.file.exclude.MatchString(name) {
		return "", false
	}
	return decodeName(rest)
}
