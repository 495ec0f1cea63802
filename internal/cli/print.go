package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/decant/decant/report"
)

// maxShown is the length at which a list in a summary is cut. --json has the rest.
const maxShown = 10

// print writes the result of a job that ended with failure, which may be nil.
func (j *Job) print(failure error) error {
	if j.Inferred != nil && failure == nil {
		if err := j.writeInferred(); err != nil {
			return err
		}
	}
	if j.JSON {
		return j.printJSON(failure)
	}
	if failure != nil {
		return nil
	}
	p := &page{app: j.App}
	switch {
	case j.Synced != nil && !j.summarized:
		p.sync(j.Synced)
	case j.Verified != nil:
		p.verify(j.Verified)
	case j.Described != nil:
		p.status(j.Described)
	case j.Inferred != nil: // standard output may be the mapping
		for _, note := range j.Notes {
			j.Logf("Note: %s", note)
		}
		return nil
	}
	p.notes("", j.Notes)
	_, err := p.WriteTo(j.Stdout)
	return err
}

// summarizeRound prints the summary of each round of a sync that goes on.
func (j *Job) summarizeRound(e report.Event) {
	if o := j.Options; e.Kind == report.Synced && !j.JSON && (o.Follow || o.Every > 0) {
		p := &page{app: j.App}
		p.sync(e.Sync)
		_, _ = p.WriteTo(j.Stdout) // a closed log must not stop the mirror
		j.summarized = !o.Follow
	}
}

func (j *Job) printJSON(failure error) error {
	data := []byte("{}")
	for _, result := range []any{j.Synced, j.Verified, j.Inferred, j.Described, j.Report} {
		encoded, err := json.Marshal(result)
		if err != nil {
			return fmt.Errorf("write the report: %w", err)
		}
		if encoded[0] == '{' {
			data = encoded
		}
	}
	var members map[string]json.RawMessage
	if failure != nil && json.Unmarshal(data, &members) == nil && members["error"] == nil {
		members["error"], _ = json.Marshal(j.Clean(failure.Error())) // strings and raw messages cannot fail
		data, _ = json.Marshal(members)
	}
	_, err := j.Stdout.Write(append(data, '\n'))
	return err
}

// page builds a summary for people.
type page struct {
	bytes.Buffer
	app *App
}

func (p *page) line(format string, args ...any) {
	p.WriteString(Printable(fmt.Sprintf(format, args...)) + "\n")
}

func (p *page) notes(about string, notes []string) {
	for _, note := range notes {
		p.line("Note: %s%s", about, p.app.secrets.hide(note))
	}
}

// table writes nothing for a heading alone.
func (p *page) table(rows [][]any) {
	if len(rows) < 2 {
		return
	}
	w := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if n, ok := cell.(int64); ok {
				cell = humanize.Comma(n)
			}
			cells[i] = Printable(fmt.Sprint(cell))
		}
		fmt.Fprintln(w, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	_ = w.Flush() // into memory
	p.line("")
}

func shortList(items []string, total int64) string {
	items = items[:min(len(items), maxShown)]
	if more := total - int64(len(items)); more > 0 {
		return strings.Join(items, ", ") + " and " + humanize.Comma(more) + " more"
	}
	return strings.Join(items, ", ")
}

func sum(counts map[string]int64) (total int64) {
	for _, n := range counts {
		total += n
	}
	return total
}

// byPath lists counts, the largest first.
func (p *page) byPath(heading string, counts map[string]int64) {
	items := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	for i, path := range items {
		items[i] = fmt.Sprintf("%s (%s)", path, humanize.Comma(counts[path]))
	}
	if len(items) > 0 {
		p.line("%s: %s", heading, shortList(items, int64(len(items))))
	}
}

// contents lists what is not in a column.
func (p *page) contents(collection string, c report.Contents) {
	for _, t := range c.Tables {
		p.byPath("Misfits in "+t.Name+", kept in _extra", t.Misfits)
		p.byPath("Not in the mapping of "+t.Name+", so not copied", t.Ignored)
	}
	if c.Rejects > 0 {
		p.line("%s: %s rejected%s", collection, counted(c.Rejects, "document"), either(c.Rejects > maxShown, ". The target lists all; the first are:", ":"))
	}
	for _, reject := range c.FirstRejects[:min(len(c.FirstRejects), maxShown)] {
		p.line("  %s: %s", reject.Key, reject.Cause)
	}
	p.notes(collection+": ", c.Notes)
}

func (p *page) stream(s *report.Stream) {
	if s != nil {
		p.line("Position: %s, lag %s, %s, %s a consistent point.", moment(s.Time), seconds(s.LagSeconds),
			either(s.Following, "following", "not following"), either(s.Consistent, "at", "not at"))
	}
}

func (p *page) limits(reads int64, stopped string) {
	if reads > 0 {
		p.line("Billed reads: %s.", humanize.Comma(reads))
	}
	if stopped != "" {
		p.line("Stopped early: %s", stopped)
	}
}
