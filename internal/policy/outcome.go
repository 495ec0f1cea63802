package policy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/firedoc"
	"github.com/decant/decant/report"
	"github.com/decant/decant/source/firestore"
	"github.com/decant/decant/target"
	"github.com/decant/decant/target/ingitdb"
)

// Outcome is a sync from Firestore that has ended.
type Outcome struct {
	// Plan is nil for a run without a policy. Definitions may be nil too.
	Plan        *Plan
	Definitions *ingitdb.Definitions
	Source      *firestore.Source
	Target      target.Target
	Path        string
	MaxReads    int64

	Sync report.Sync
	// Failure is the run's error, if any.
	Failure error
}

// reporter makes one report.
type reporter struct {
	Outcome
	Report
	found firestore.Findings
	// folder is nil where the target has tables, and in a dry run.
	folder *ingitdb.Folder
	synced map[string]report.Collection
}

// Report reports on the run. If it wrote to a folder, the report is saved there too.
func (o Outcome) Report(ctx context.Context) (*Report, error) {
	r := &reporter{Outcome: o, found: o.Source.Findings(), synced: map[string]report.Collection{}}
	if files, ok := o.Target.(*ingitdb.Target); ok && !o.Sync.DryRun {
		var err error
		if r.folder, err = files.Inspect(ctx); err != nil {
			return nil, err
		}
	}
	r.describeRun()
	for i := range r.Collections {
		r.describeCollection(&r.Collections[i])
	}
	r.describeRest()
	if err := errors.Join(r.countOrphans(ctx), r.audit(ctx)); err != nil {
		return nil, fmt.Errorf("check the target: %w", err)
	}
	r.judge()
	if r.folder == nil {
		return &r.Report, nil
	}
	text, err := json.MarshalIndent(r.Report, "", "  ")
	return &r.Report, errors.Join(err, r.folder.WriteReport(append(text, '\n')))
}

func (r *reporter) describeRun() {
	database, sync := r.Outcome.Source.Database(), r.Sync
	r.Report = Report{
		Format: ReportFormat, Source: database.String(), SourceIdentity: Identity(database), Under: strings.Trim(r.Path, "/"), DryRun: sync.DryRun,
		BudgetReached: r.found.BudgetReached, Reads: sync.Reads, MaxReads: r.Outcome.MaxReads, Collections: []Collection{},
	}
	if !r.found.ReadTime.IsZero() {
		r.ReadTime = r.found.ReadTime.UTC().Format(time.RFC3339Nano)
	}
	if r.Resumed = r.found.Resumed && !sync.DryRun; r.Resumed {
		r.ReadsTotal = sync.ReadsTotal
	}
	if r.Plan != nil {
		r.Collections = slices.Clone(r.Plan.collections)
	}
	for _, c := range sync.Collections {
		if r.synced[c.Name] = c; r.Plan == nil {
			entry := Collection{Collection: c.Name, Action: Copy, Selected: c.Action != report.Absent, Masked: c.Masked}
			if c.Masked != nil {
				entry.Action = Mask
			}
			r.Collections = append(r.Collections, entry)
		}
	}
}

// Identity names a database as a folder does.
func Identity(d firestore.Database) *ingitdb.Firestore {
	return &ingitdb.Firestore{Project: d.Project, Database: d.ID, Emulator: d.Emulator}
}

func (r *reporter) describeCollection(c *Collection) {
	name := c.Collection
	synced, ok := r.synced[name]
	if !ok || !c.Selected {
		return
	}
	c.Query, c.Complete, c.Resumed = r.Outcome.Source.Plan(name), synced.Complete, synced.Resumed
	if count, ok := r.found.Counts[name]; ok {
		c.Count, c.CountAtLeast = &count.Documents, count.AtLeast
	}
	if r.DryRun {
		return
	}
	c.Rejected = synced.Rejects
	r.listRejections(c, synced)
	c.Records = max(0, synced.Documents+synced.Earlier-synced.Filtered-synced.Rejects)
	r.Records, r.Resumed = r.Records+c.Records, r.Resumed || c.Resumed
	for _, outline := range slices.Sorted(maps.Keys(r.found.OtherParents[name])) {
		c.OtherParents, c.OtherParentPaths = c.OtherParents+r.found.OtherParents[name][outline], append(c.OtherParentPaths, outline)
	}
	list := &r.Stale
	if synced.Pruned {
		list = &r.Pruned
	}
	for _, key := range synced.StaleKeys {
		if r.folder != nil {
			*list = append(*list, r.folder.File(firedoc.PathIn(key)))
		} else {
			*list = append(*list, firedoc.PathIn(key))
		}
	}
}

func (r *reporter) listRejections(c *Collection, synced report.Collection) {
	if r.folder == nil {
		for _, reject := range synced.FirstRejects {
			r.Rejected = append(r.Rejected, Rejection{Path: firedoc.PathIn(reject.Key), Collection: c.Collection, Reasons: []string{reject.Cause}})
		}
		return
	}
	rejections := r.folder.Rejections(c.Collection)
	for _, key := range slices.Sorted(maps.Keys(rejections)) {
		one := rejections[key]
		r.Rejected = append(r.Rejected, Rejection{firedoc.PathIn(key), c.Collection, one.Reasons, one.Fields})
		if one.TooLong {
			c.Rejected, c.IDTooLong = c.Rejected-1, c.IDTooLong+1
		}
	}
}

func (r *reporter) describeRest() {
	defined := func(name string) bool {
		return slices.ContainsFunc(r.Collections, func(c Collection) bool {
			return c.Collection == name || r.Definitions == nil && strings.HasPrefix(c.Collection, name+"/")
		})
	}
	if r.Plan != nil {
		r.UndefinedRootCollections = slices.DeleteFunc(r.found.Roots, defined)
	}
	for _, name := range slices.Sorted(maps.Keys(r.found.Outside)) {
		if _, selected := r.synced[name]; !selected {
			r.Outside = append(r.Outside, Outside{name, defined(name), r.found.Outside[name]})
		}
	}
}

// countOrphans counts the records whose parents were looked for and not found.
func (r *reporter) countOrphans(ctx context.Context) (err error) {
	if r.Plan == nil && r.folder == nil { // nobody would see the count
		return nil
	}
	var store target.Store
	for i := range r.Collections {
		c := &r.Collections[i]
		if r.DryRun || r.Failure != nil || !c.Complete || c.Records == 0 || !r.synced[path.Dir(c.Collection)].Complete {
			continue
		}
		if store == nil {
			if store, err = r.Target.Open(ctx, target.Options{Mode: target.Read}); err != nil {
				return err
			}
			defer store.Close()
		}
		if c.BelowMissingParent, err = r.orphans(ctx, store, c.Collection); err != nil {
			return err
		}
	}
	return nil
}

func (r *reporter) orphans(ctx context.Context, store target.Store, name string) (n int64, err error) {
	parent, parents := path.Dir(name), []uint64(nil)
	for _, rejected := range r.Rejected {
		parents = append(parents, firedoc.Key(rejected.Path).Hash())
	}
	if err := r.eachLive(ctx, store, parent, func(key document.Key) { parents = append(parents, key.Hash()) }); err != nil {
		return 0, err
	}
	slices.Sort(parents)
	err = r.eachLive(ctx, store, name, func(key document.Key) {
		above := firedoc.Key(path.Dir(path.Dir(firedoc.PathOf(key))))
		if _, exists := slices.BinarySearch(parents, above.Hash()); !exists && r.Outcome.Source.Covers(parent, above) {
			n++
		}
	})
	return n, err
}

// eachLive visits the keys of the stored documents that this run found at the source.
func (r *reporter) eachLive(ctx context.Context, store target.Store, name string, visit func(document.Key)) error {
	stale := map[string]bool{}
	for _, key := range r.synced[name].StaleKeys {
		stale[firedoc.PathIn(key)] = true
	}
	collections, err := store.Prepare(ctx, []target.Spec{{Name: name}})
	if err != nil {
		return err
	}
	return collections[0].Keys(ctx, false, func(key document.Key) error {
		if !stale[firedoc.PathOf(key)] && r.Outcome.Source.Covers(name, key) {
			visit(key)
		}
		return nil
	})
}

// audit validates the collections that are whole. A part of one may well lack records.
func (r *reporter) audit(ctx context.Context) (err error) {
	if r.folder == nil || r.Failure != nil || r.Path != "" {
		return nil
	}
	var whole []string
	for _, c := range r.Collections {
		if c.Complete {
			whole = append(whole, c.Collection)
		}
	}
	r.Validation, err = r.folder.Audit(ctx, whole)
	return err
}

// judge says whether the run is complete, and if not, why.
func (r *reporter) judge() {
	reason := func(format string, args ...any) { r.Incomplete = append(r.Incomplete, fmt.Sprintf(format, args...)) }
	if r.Failure != nil {
		reason("stopped: %v", r.Failure)
	} else if r.Sync.Stopped != "" {
		reason("stopped: %s", r.Sync.Stopped)
	}
	for _, c := range r.Collections {
		if c.Rejected > 0 {
			reason("%s: %d rejected", c.Collection, c.Rejected)
		}
		if c.IDTooLong > 0 {
			reason("%s: %d not copied, since their ids are too long", c.Collection, c.IDTooLong)
		}
	}
	known := len(r.Incomplete)
	if r.Plan != nil {
		r.Incomplete = append(r.Incomplete, r.Plan.Skipped()...)
	}
	if r.found.Mixed {
		reason("the documents were not all read at the snapshot's time; run again for a new snapshot")
	}
	if len(r.Validation) > 0 {
		reason("validation found %d errors", len(r.Validation))
	}
	r.notes, r.Complete = r.Incomplete[known:], len(r.Incomplete) == 0
}
