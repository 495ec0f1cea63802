package cli

import (
	"slices"
	"strings"

	"github.com/decant/decant/report"
)

func (p *page) sync(r *report.Sync) {
	rows := [][]any{{"TABLE", "COLUMNS", "ROWS WRITTEN", "DELETED", "MISFITS"}}
	var documents, written int64
	for _, c := range r.Collections {
		for _, statement := range c.Statements {
			p.WriteString(printableLines(strings.TrimSuffix(statement, ";")) + ";\n\n")
		}
		for _, t := range c.Tables {
			rows, written = append(rows, []any{t.Name, t.Columns, t.Rows, t.Deleted, sum(t.Misfits)}), written+t.Rows
		}
		documents += c.Documents
	}
	p.table(rows)
	for _, c := range r.Collections {
		p.synced(c)
	}
	if len(r.Unmapped) > 0 {
		p.line("Collections not in the mapping, so not copied: %s", shortList(r.Unmapped, int64(len(r.Unmapped))))
	}
	p.notes("", r.Notes)
	p.stream(r.Stream)
	p.limits(r.Reads, r.Stopped)
	switch read := counted(documents, "document"); {
	case r.DryRun && slices.ContainsFunc(r.Collections, func(c report.Collection) bool { return c.Action == report.Counted }):
		p.line("Dry run: %s counted, and none read. Nothing was written.", read)
	case r.DryRun:
		p.line("Dry run: %s would give %s. Nothing was written.", read, counted(written, "row"))
	case r.Complete:
		p.line("Complete: %s read, %s written in %s.", read, counted(written, "row"), seconds(r.Seconds))
	default:
		p.line("Incomplete: %s read, %s written in %s.", read, counted(written, "row"), seconds(r.Seconds))
	}
}

func (p *page) synced(c report.Collection) {
	switch {
	case c.Action == report.Absent:
		p.line("%s: the source has no such collection now; its rows stay.", c.Name)
	case c.Action == report.Counted:
		p.line("%s: %s to read.", c.Name, counted(c.Documents, "document"))
	case c.Resumed:
		p.line("%s: resumed after %s.", c.Name, counted(c.Earlier, "document"))
	}
	if c.Filtered > 0 {
		p.line("%s: %s left out by a filter.", c.Name, counted(c.Filtered, "document"))
	}
	if len(c.Masked) > 0 {
		p.line("%s: masked %s", c.Name, strings.Join(c.Masked, ", "))
	}
	if c.Stale > 0 && c.Pruned {
		p.line("%s: %s gone from the source.", c.Name, counted(c.Stale, "document"))
	} else if c.Stale > 0 {
		p.line("%s: %s gone from the source, but kept: %s", c.Name, counted(c.Stale, "stale document"), shortList(c.StaleKeys, c.Stale))
	}
	p.contents(c.Name, c.Contents)
}

func (p *page) verify(r *report.Verify) {
	rows := [][]any{{"COLLECTION", "DOCUMENTS", "MISSING", "EXTRA", "CHANGED", "REPAIRED"}}
	var documents, differing, repaired int64
	for _, c := range r.Collections {
		rows = append(rows, []any{c.Name, c.Documents, c.Missing, c.Extra, c.Changed, c.Repaired})
		documents, differing, repaired = documents+c.Documents, differing+c.Missing+c.Extra+c.Changed, repaired+c.Repaired
	}
	p.table(rows)
	for _, c := range r.Collections {
		p.compared(c)
	}
	p.notes("", r.Notes)
	p.limits(r.Reads, r.Stopped)
	switch compared := counted(documents, "document") + " compared in " + seconds(r.Seconds); {
	case r.Equal && repaired > 0:
		p.line("Equal after repairing %s: %s.", counted(repaired, "document"), compared)
	case r.Equal:
		p.line("Equal: %s.", compared)
	case differing > repaired:
		p.line("Different: %s; %s left. --repair mends all but rejects.", compared, counted(differing-repaired, "difference"))
	default:
		p.line("Incomplete: %s.", compared)
	}
}

func (p *page) compared(c report.Comparison) {
	if c.Skipped != "" {
		p.line("%s: not compared: %s", c.Name, c.Skipped)
	}
	shown := c.Differences[:min(len(c.Differences), maxShown)]
	for _, d := range shown {
		p.line("%s", strings.TrimSpace(c.Name+" "+d.Key+": "+string(d.Kind)+" "+strings.Join(d.Columns, ", ")))
	}
	if more := c.Missing + c.Extra + c.Changed - int64(len(shown)); more > 0 {
		p.line("%s: and %s; --json lists up to %d.", c.Name, counted(more, "more difference"), report.MaxListed)
	}
}

func (p *page) status(r *report.Status) {
	p.line("Source: %s", strings.TrimSpace(r.Source.Kind+" "+r.Source.Name))
	p.stream(r.Stream)
	p.line("")
	collections := [][]any{{"COLLECTION", "STATE", "UPDATED BY", "LAST SCAN", "REJECTS"}}
	tables := [][]any{{"TABLE", "COLUMNS", "ROWS", "MISFITS"}}
	for _, c := range r.Collections {
		collections = append(collections, []any{c.Name, either(c.Complete, "complete", "incomplete"), either(c.Live, "stream", "scan (not live)"), moment(c.LastRead), c.Rejects})
		for _, t := range c.Tables {
			tables = append(tables, []any{t.Name, t.Columns, t.Rows, sum(t.Misfits)})
		}
	}
	p.table(collections)
	p.table(tables)
	p.runs(r.Runs)
	for _, c := range r.Collections {
		p.contents(c.Name, c.Contents)
	}
}

func (p *page) runs(runs []report.Run) {
	rows := [][]any{{"RUN", "TOOK", "DOCUMENTS", "OUTCOME"}}
	for _, run := range runs {
		took := either(run.Ended.IsZero(), "-", seconds(run.Ended.Sub(run.Started).Seconds()))
		outcome := strings.TrimSuffix(string(run.Outcome)+": "+p.app.secrets.hide(run.Error), ": ")
		rows = append(rows, []any{moment(run.Started), took, run.Documents, outcome})
	}
	p.table(rows)
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
