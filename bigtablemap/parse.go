package bigtablemap

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/decant/decant/internal/jsonerror"
)

// MaxSize is the size in bytes of the largest mapping file.
const MaxSize = 16 << 20

// ErrNoSections reports a file that has keys, but none of a mapping's. It may be one for ParseVersion.
var ErrNoSections = errors.New("in place of raws, mapped or reversed; if these are versions, choose one")

// Parse reads and validates a mapping. Keys that it does not know are ignored, unless they look like a mistake.
func Parse(data []byte) (Mapping, error) {
	var f *file
	if err := unmarshal(data, &f); err != nil {
		return Mapping{}, err
	}
	if f == nil {
		return Mapping{}, errors.New("expected an object, not null")
	}
	return f.mapping()
}

// ParseVersion reads one mapping from a file of the form {"VERSION": mapping, ...}.
func ParseVersion(data []byte, version string) (Mapping, error) {
	var versions map[string]jsontext.Value
	if err := unmarshal(data, &versions); err != nil {
		return Mapping{}, err
	}
	text, ok := versions[version]
	if !ok {
		return Mapping{}, fmt.Errorf("no version %q; the file has %q", version, slices.Sorted(maps.Keys(versions)))
	}
	m, err := Parse(text)
	if err != nil {
		return Mapping{}, fmt.Errorf("within version %q: %w", version, err)
	}
	return m, nil
}

// Read is Parse for a reader.
func Read(r io.Reader) (Mapping, error) { return read(r, Parse) }

// ReadFile is Parse for a file.
func ReadFile(path string) (Mapping, error) { return readFile(path, Parse) }

// ReadFileVersion is ParseVersion for a file.
func ReadFileVersion(path, version string) (Mapping, error) {
	return readFile(path, func(data []byte) (Mapping, error) { return ParseVersion(data, version) })
}

func readFile(path string, parse func([]byte) (Mapping, error)) (Mapping, error) {
	f, err := os.Open(path)
	if err != nil {
		return Mapping{}, err
	}
	defer f.Close()
	m, err := read(f, parse)
	if err != nil {
		return Mapping{}, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

func read(r io.Reader, parse func([]byte) (Mapping, error)) (Mapping, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return Mapping{}, err
	}
	return parse(data)
}

func unmarshal(data []byte, into any) error {
	if len(data) > MaxSize {
		return fmt.Errorf("a mapping may have %d MB at most", MaxSize>>20)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, into, json.MatchCaseInsensitiveNames(true), refuseNullText); err != nil {
		offset, cause := jsonerror.Explain(err)
		return fmt.Errorf("line %d: %s", 1+bytes.Count(text[:min(offset, len(text))], []byte("\n")), cause)
	}
	return nil
}

// refuseNullText keeps a null from passing for the empty string.
var refuseNullText = json.WithUnmarshalers(json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, _ *string) error {
	if decoder.PeekKind() == 'n' {
		return errors.New("null")
	}
	return errors.ErrUnsupported
}))

// file is a Mapping with the keys that it does not know.
type file struct {
	Raws     map[string]string    `json:"raws"`
	Mapped   map[string]fileCodes `json:"mapped"`
	Reversed []fileCodes          `json:"reversed"`
	Others   otherKeys            `json:",embed"` //nolint:staticcheck // an option of this JSON package
}

type fileCodes struct {
	Codes
	Others otherKeys `json:",embed"` //nolint:staticcheck // an option of this JSON package
}

type otherKeys map[string]jsontext.Value

func (f file) mapping() (Mapping, error) {
	if f.Raws == nil && f.Mapped == nil && f.Reversed == nil && len(f.Others) > 0 {
		return Mapping{}, fmt.Errorf("found %q %w", slices.Sorted(maps.Keys(f.Others)), ErrNoSections)
	}
	m := Mapping{Raws: f.Raws}
	causes := []error{f.Others.misspelling("raws", "mapped", "reversed")}
	if f.Mapped != nil {
		m.Mapped = make(map[string]Codes, len(f.Mapped))
	}
	for _, qualifier := range slices.Sorted(maps.Keys(f.Mapped)) {
		m.Mapped[qualifier] = f.Mapped[qualifier].Codes
		causes = append(causes, f.Mapped[qualifier].Others.misspelling("values"))
	}
	for _, codes := range f.Reversed {
		m.Reversed = append(m.Reversed, codes.Codes)
		causes = append(causes, codes.Others.misspelling("values"))
	}
	if err := errors.Join(append(causes, m.Validate())...); err != nil {
		return Mapping{}, err
	}
	return m, nil
}

// misspelling finds a key so close to a known one that ignoring it would drop rules.
func (keys otherKeys) misspelling(known ...string) error {
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		for _, want := range known {
			if levenshtein.ComputeDistance(strings.ToLower(key), want) <= len(want)/3 {
				return fmt.Errorf("unknown key %q; did you mean %q?", key, want)
			}
		}
	}
	return nil
}
