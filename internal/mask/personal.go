package mask

import (
	"regexp"
	"slices"
	"strings"

	"github.com/decant/decant/document"
	"github.com/decant/decant/mapping"
)

var (
	wordStart    = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	separators   = regexp.MustCompile(`[^a-z0-9]+`)
	personalName = regexp.MustCompile(` (` +
		`(e ?mail|ip|mac)( addr(ess)?(es)?)?|(tele)?phone( ?number)?|mobile|tel|fax|address(es)?( ?line)?|street|post(al)? ?code|zip( ?code)?|` +
		`(first|last|given|family|middle|maiden|sur|full|user|nick|display) ?name|` +
		`(user|customer|person|employee|manager|contact|patient|member|author|owner|client)s? name|` +
		`birth ?(day|date)|birth|dob|gender|ssn|(passport|card|account|social security) ?(number|no)|passport|(tax|national) ?id|` +
		`iban|credit ?card|cvv|salary|password( ?hash)?|passwd|secret|token|api ?key` +
		`)s? ?[0-9]? $`)
)

// LooksPersonal reports whether the last names of a path suggest personal or secret data.
func LooksPersonal(path document.Path) bool {
	words := strings.ToLower(wordStart.ReplaceAllString(strings.Join(path, " "), "$1 $2"))
	return personalName.MatchString(separators.ReplaceAllString(" "+words+" ", " "))
}

// Annotate comments on each column that looks personal and has no mask or comment, with the path that would mask it.
func Annotate(c *mapping.Collection) {
	a := annotator{collection: c.SourceName()}
	for _, mask := range c.Masks {
		a.starts = append(a.starts, chain(mask.Path, new(step)))
	}
	a.table(&c.Table, nil)
}

type annotator struct {
	collection string
	starts     []*step
}

func (a annotator) table(t *mapping.Table, at document.Path) {
	for i := range t.Columns {
		column := &t.Columns[i]
		path := slices.Concat(at, column.From.Path)
		if column.Expr != "" || !column.From.Local() || column.Type == mapping.Boolean || column.Comment != "" || a.masked(path) {
			continue
		}
		if LooksPersonal(slices.Concat(document.Path{a.collection}, path)) {
			column.Comment = "looks personal: consider a mask on " + path.String()
		}
	}
	for i := range t.Children {
		items := slices.Concat(at, t.Children[i].From)
		if len(items) == len(at) || items[len(items)-1] != document.Any {
			items = items.Child(document.Any)
		}
		a.table(&t.Children[i], items)
	}
}

func (a annotator) masked(path document.Path) bool {
	due := a.starts
	for _, name := range path {
		var inner []*step
		for _, s := range due {
			inner = s.follow(inner, []byte(name), name == document.Any)
		}
		due = inner
	}
	return slices.ContainsFunc(due, func(s *step) bool { return s.next == nil })
}
