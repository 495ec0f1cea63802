package cli

import (
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/decant/decant/report"
)

const (
	// lineInterval is the time between two lines about one task, where there are no bars.
	lineInterval = 10 * time.Second
	barSteps     = 1000
)

// progress shows a run on standard error: as bars on a terminal, and as plain lines elsewhere.
type progress struct {
	job      *Job
	terminal bool
	// bars is nil while no task runs, which leaves the terminal to other output.
	bars  *mpb.Progress
	tasks map[string]*task

	changes  int64
	lastLine time.Time
}

// task is one phase of one collection. Its bar reads the counts from another goroutine.
type task struct {
	label           string
	begun, lastLine time.Time
	size, earlier   int64
	done, documents atomic.Int64
	bar             *mpb.Bar
}

func newProgress(job *Job) *progress {
	file, ok := job.Stderr.(*os.File)
	terminal := ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
	return &progress{job: job, terminal: terminal, tasks: map[string]*task{}}
}

func (p *progress) logf(format string, args ...any) {
	if p.bars == nil {
		p.job.Logf(format, args...)
	} else {
		fmt.Fprintln(p.bars, p.job.Clean(fmt.Sprintf(format, args...)))
	}
}

func (p *progress) observe(e report.Event) {
	t := p.tasks[e.Collection]
	switch {
	case e.Kind == report.Retrying:
		p.logf("Retrying: %v", e.Err)
	case e.Kind == report.Noted && (p.job.Options.Follow || p.job.Options.Every > 0): // else the summary soon has it
		p.logf("Note: %s", e.Note)
	case p.job.Quiet:
	case e.Kind == report.Moved, e.Phase == report.Follow:
		p.follow(e)
	case e.Kind == report.Begun:
		p.begin(e)
	case e.Kind == report.Progressed && t != nil:
		p.advance(t, e)
	case e.Kind == report.Ended && t != nil:
		p.logf("%s: %s in %s, %s", t.label, counted(t.documents.Load(), "document"), seconds(time.Since(t.begun).Seconds()), t.rate(time.Now()))
		p.remove(e.Collection)
	}
}

func (p *progress) begin(e report.Event) {
	p.remove(e.Collection)
	now := time.Now()
	t := &task{label: fmt.Sprintf("%s %s", e.Phase, Printable(e.Collection)), begun: now, lastLine: now, size: e.Size, earlier: e.Progress}
	p.tasks[e.Collection] = t
	if !p.terminal {
		return
	}
	if p.bars == nil {
		p.bars = mpb.New(mpb.WithOutput(p.job.Stderr), mpb.WithAutoRefresh())
	}
	t.bar = p.bars.AddBar(barSteps, mpb.BarWidth(30),
		mpb.PrependDecorators(decor.Name(t.label, decor.WCSyncWidthR)),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return t.status(time.Now()) })))
}

func (p *progress) advance(t *task, e report.Event) {
	t.done.Add(e.Progress)
	t.documents.Add(e.Read)
	if now := time.Now(); t.bar != nil {
		t.bar.SetCurrent(int64(t.fraction() * barSteps))
	} else if now.Sub(t.lastLine) >= lineInterval {
		t.lastLine = now
		p.logf("%s: %s", t.label, t.status(now))
	}
}

func (p *progress) remove(collection string) {
	if t := p.tasks[collection]; t != nil && t.bar != nil {
		t.bar.Abort(true)
	}
	delete(p.tasks, collection)
	if len(p.tasks) == 0 && p.bars != nil {
		p.bars.Wait()
		p.bars = nil
	}
}

func (p *progress) stop() {
	for collection := range p.tasks {
		p.remove(collection)
	}
}

func (p *progress) follow(e report.Event) {
	p.changes += e.Read + int64(len(e.Deletes))
	switch now := time.Now(); {
	case e.Kind == report.Begun && p.job.Options.Follow:
		p.logf("Following changes; Ctrl-C stops.")
	case e.Kind == report.Moved && p.changes > 0 && now.Sub(p.lastLine) >= lineInterval:
		p.logf("follow: %s applied, up to %s, lag %s", counted(p.changes, "change"), moment(e.Stream.Time), seconds(e.Stream.LagSeconds))
		p.changes, p.lastLine = 0, now
	}
}

// fraction stays short of the end, since the size is an estimate.
func (t *task) fraction() float64 {
	if t.size <= 0 {
		return 0
	}
	return min(float64(t.earlier+t.done.Load())/float64(t.size), 0.99)
}

func (t *task) rate(now time.Time) string {
	return humanize.Comma(int64(float64(t.documents.Load())/max(now.Sub(t.begun).Seconds(), 1e-3))) + "/s"
}

func (t *task) status(now time.Time) string {
	text, done := counted(t.documents.Load(), "document")+", "+t.rate(now), t.done.Load()
	if t.size <= 0 || done == 0 {
		return text
	}
	left := now.Sub(t.begun).Seconds() * float64(max(t.size-t.earlier-done, 0)) / float64(done)
	return fmt.Sprintf("%.0f%%, %s, %s left", 100*t.fraction(), text, seconds(left))
}
