// Package policy reads a mirror policy, translates it for the one engine, and reports on a run in the policy's terms.
// The formats are those of DataTug's dbmirror.
package policy

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/firedoc"
	"github.com/decant/decant/internal/spelling"
	"github.com/decant/decant/internal/yamlfile"
	"github.com/decant/decant/target/ingitdb"
)

// Format is what a policy file must declare.
const Format = "datatug-mirror-policy/v1"

// Policy says which collections may leave a database, from which paths, and with which fields masked.
type Policy struct {
	Format string `yaml:"format"`
	// Definitions and Output are folders. Read resolves them against the policy's own.
	Definitions string              `yaml:"definitions" json:"-"`
	Output      string              `yaml:"output" json:"-"`
	Copy        []string            `yaml:"copy"`
	Exclude     []string            `yaml:"exclude"`
	Mask        map[string][]string `yaml:"mask"`
	Paths       map[string][]string `yaml:"paths"`

	file string
}

// Read reads a policy file. Its errors, and those of Plan, are of the class fault.ErrUsage.
func Read(file string) (*Policy, error) {
	p := &Policy{file: file}
	if _, err := yamlfile.Read(file, p); err != nil {
		return nil, err
	}
	if p.Format != Format {
		return nil, p.errorf("a policy starts with the line `format: %s`", Format)
	}
	for _, dir := range []*string{&p.Definitions, &p.Output} {
		if *dir != "" && !filepath.IsAbs(*dir) {
			*dir = filepath.Join(filepath.Dir(file), *dir)
		}
	}
	if p.Output == "" {
		p.Output = filepath.Join("data", strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)))
	}
	return p, nil
}

// Everything returns the policy that copies all that is defined.
func Everything(definitions *ingitdb.Definitions) *Policy {
	return &Policy{Format: Format, Copy: definedIDs(definitions), file: definitions.Dir}
}

func definedIDs(definitions *ingitdb.Definitions) (ids []string) {
	if definitions != nil {
		for _, d := range definitions.Collections {
			ids = append(ids, d.ID)
		}
	}
	return ids
}

func (p *Policy) errorf(format string, args ...any) error {
	return fault.Usage("%s: %w", p.file, fmt.Errorf(format, args...))
}

// check verifies all but the masks' fields. Definitions may be nil.
func (p *Policy) check(definitions *ingitdb.Definitions) error {
	lists := map[string]string{}
	for _, list := range []struct {
		name  string
		names []string
	}{{"copy", p.Copy}, {"exclude", p.Exclude}} {
		for _, name := range list.names {
			if err := checkName(name, lists[name], list.name, definitions); err != nil {
				return p.errorf("%s: %w", list.name, err)
			}
			lists[name] = list.name
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Mask)) {
		if lists[name] != "copy" || len(p.Mask[name]) == 0 {
			return p.errorf("mask: %q must be listed in copy, and name at least one field", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Paths)) {
		if lists[name] != "copy" || len(p.Paths[name]) == 0 {
			return p.errorf("paths: %q must be listed in copy, and name at least one path", name)
		}
		for _, pattern := range p.Paths[name] {
			if _, err := firedoc.ParsePattern(name, pattern); err != nil {
				return p.errorf("paths: %q of %q: %w", pattern, name, err)
			}
		}
	}
	return nil
}

func checkName(name, earlierList, list string, definitions *ingitdb.Definitions) error {
	path, err := firedoc.ParsePath(name)
	switch {
	case earlierList == list:
		return fmt.Errorf("%q is named twice", name)
	case earlierList != "":
		return fmt.Errorf("%q is in both copy and exclude; keep one", name)
	case definitions != nil && definitions.Find(name) == nil:
		return fmt.Errorf("%q is not defined in %s; did you mean %q?", name, definitions.Dir, spelling.Nearest(name, definedIDs(definitions)))
	case err != nil || path.String() != name || definitions == nil && strings.Contains(name, "*"):
		return fmt.Errorf("%q is no collection; name each one by the collection ids of its path, as in teams/events", name)
	}
	return nil
}
