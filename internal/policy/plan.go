package policy

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/firedoc"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/source/firestore"
	"github.com/decant/decant/target/ingitdb"
)

// Action is what a policy says about a collection.
type Action string

// The actions.
const (
	Copy    Action = "copy"
	Mask    Action = "mask"
	Exclude Action = "exclude"
	// Undeclared is a defined collection that the policy does not name. It is never copied.
	Undeclared Action = "undeclared"
	// Unsupported is one that it copies, into a layout that cannot be written.
	Unsupported Action = "unsupported"
)

// Request is what one run asks of a policy.
type Request struct {
	// Definitions may be nil.
	Definitions *ingitdb.Definitions
	// Files says that the target is a folder, which cannot take every layout.
	Files bool
	// Only and Path narrow the run, as the flags of these names do.
	Only []string
	Path string
}

// Plan is a policy in the terms of the engine and the source.
type Plan struct {
	// Mapping holds all that the policy copies, and Only what this run does.
	Mapping  *mapping.Mapping
	Only     []string
	Declared *firestore.Declared

	// collections starts the report.
	collections []Collection
}

// Plan checks the policy and translates it.
func (p *Policy) Plan(request Request) (*Plan, error) {
	if err := p.check(request.Definitions); err != nil {
		return nil, err
	}
	if err := p.checkOnly(request.Only); err != nil {
		return nil, err
	}
	plan := &Plan{Mapping: new(mapping.Mapping), Declared: &firestore.Declared{Paths: p.Paths, Revision: p.revision(request.Definitions)}}
	names := slices.Sorted(slices.Values(slices.Concat(definedIDs(request.Definitions), p.Copy, p.Exclude)))
	for _, name := range slices.Compact(names) {
		c, err := p.planCollection(plan, name, request)
		if err != nil {
			return nil, err
		}
		plan.collections = append(plan.collections, c)
	}
	if plan.Only == nil {
		return nil, p.errorf("nothing is left to copy; check the copy list against --only and --path, and that the definitions ask for YAML or JSON")
	}
	return plan, nil
}

// revision changes with whatever decides what is stored.
func (p *Policy) revision(definitions *ingitdb.Definitions) string {
	text, _ := json.Marshal(p) // holds nothing that can fail
	if definitions != nil {
		text = append(text, definitions.Digest...)
	}
	return fmt.Sprintf("%x", sha256.Sum256(text))[:16]
}

func (p *Policy) checkOnly(only []string) error {
	for _, name := range only {
		switch {
		case slices.ContainsFunc(p.Copy, func(copied string) bool { return firedoc.Selects([]string{name}, copied) }):
		case slices.Contains(p.Exclude, strings.TrimSuffix(name, "/**")):
			return fault.Usage("--only names %q, which %s excludes", name, p.file)
		default:
			return fault.Usage("--only names %q, which %s does not copy; it copies %q", name, p.file, p.Copy)
		}
	}
	return nil
}

func (p *Policy) planCollection(plan *Plan, name string, request Request) (Collection, error) {
	c := Collection{Collection: name, Action: Copy, Masked: p.Mask[name]}
	switch {
	case slices.Contains(p.Exclude, name):
		return Collection{Collection: name, Action: Exclude}, nil
	case !slices.Contains(p.Copy, name):
		return Collection{Collection: name, Action: Undeclared, Note: "add it to copy or exclude"}, nil
	case len(c.Masked) > 0:
		c.Action = Mask
	}
	var definition *ingitdb.Definition
	if request.Definitions != nil {
		definition = request.Definitions.Find(name)
	}
	entry := mapping.Collection{Name: name}
	for _, text := range c.Masked {
		mask, err := maskOf(name, text, definition)
		if err != nil {
			return c, p.errorf("mask: %q of %q: %w", text, name, err)
		}
		entry.Masks = append(entry.Masks, mask)
	}
	c.Selected = firedoc.Selects(request.Only, name) && p.reaches(name, request.Path)
	if request.Files && definition != nil && definition.Unsupported != "" {
		c.Action, c.Note = Unsupported, definition.Unsupported
		return c, nil
	}
	plan.Mapping.Collections = append(plan.Mapping.Collections, entry)
	plan.Declared.Collections = append(plan.Declared.Collections, name)
	if c.Selected {
		plan.Only = append(plan.Only, name)
	}
	return c, nil
}

// reaches reports whether the policy copies any document of a collection at or below a path.
func (p *Policy) reaches(collection, under string) bool {
	path, _ := firedoc.ParsePath(under) // the source refuses a bad one
	patterns := p.Paths[collection]
	if patterns == nil {
		patterns = []string{firedoc.Everywhere(collection).String()}
	}
	return slices.ContainsFunc(patterns, func(text string) bool {
		pattern, _ := firedoc.ParsePattern(collection, text) // check has seen it
		_, ok := pattern.Below(path)
		return ok
	})
}

// Skipped says which selected collections cannot be written, and why.
func (p *Plan) Skipped() (reasons []string) {
	for _, c := range p.collections {
		if c.Selected && c.Action == Unsupported {
			reasons = append(reasons, c.Collection+" was not copied: "+c.Note)
		}
	}
	return reasons
}
