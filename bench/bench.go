package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"time"

	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/report"
)

// bench is the state of one row. It is a testserver.TB: what a row starts ends with it,
// and what a contender starts ends with that one measurement.
type bench struct {
	name     string
	ctx      context.Context
	cleanups []func()
	failed   bool
}

func runRow(r row) bool {
	b := &bench{name: r.name, ctx: context.Background()}
	done := make(chan struct{})
	go func() {
		defer close(done)
		b.scope(func() { r.run(b) })
	}()
	<-done
	return !b.failed
}

func (b *bench) Helper() {}

func (b *bench) Cleanup(f func()) { b.cleanups = append(b.cleanups, f) }

func (b *bench) Fatalf(format string, args ...any) {
	b.failed = true
	b.stop("FAILED: " + fmt.Sprintf(format, args...))
}

func (b *bench) Skipf(format string, args ...any) { b.stop("skipped: " + fmt.Sprintf(format, args...)) }

func (b *bench) stop(why string) {
	fmt.Printf("| %-*s | %s\n", nameWidth, b.name, why)
	runtime.Goexit()
}

// must ends the row on an error.
func (b *bench) must(err error) {
	if err != nil {
		b.Fatalf("%v", err)
	}
}

// scope runs do, and then the cleanups that it registered.
func (b *bench) scope(do func()) {
	outer := b.cleanups
	b.cleanups = nil
	defer func() {
		for _, cleanup := range slices.Backward(b.cleanups) {
			cleanup()
		}
		b.cleanups = outer
	}()
	do()
}

// scaled applies -scale to a count.
func scaled(count int) int { return max(1, int(float64(count)**scale)) }

// sample is one measurement. CPU and Peak are zero for work done inside this process.
type sample = testserver.Usage

// contender sets up, does its work once, and returns the cost of the work alone.
type contender func() sample

// measure runs the contenders in turn, -n times over, so that drift hits all alike.
// For each it returns the run of median wall time, with the highest peak of all its runs.
func (b *bench) measure(contenders ...contender) []sample {
	runs := make([][]sample, len(contenders))
	for range *repetitions {
		for i, run := range contenders {
			b.scope(func() { runs[i] = append(runs[i], run()) })
		}
	}
	medians := make([]sample, len(runs))
	for i, samples := range runs {
		slices.SortFunc(samples, func(a, b sample) int { return cmp.Compare(a.Wall, b.Wall) })
		medians[i] = samples[len(samples)/2]
		for _, s := range samples {
			medians[i].Peak = max(medians[i].Peak, s.Peak)
		}
	}
	return medians
}

// timed measures work done inside this process.
func timed(work func()) sample {
	runtime.GC()
	start := time.Now()
	work()
	return sample{Wall: time.Since(start)}
}

// command measures a whole process, which must succeed, and returns its output.
func (b *bench) command(name string, args ...string) (sample, []byte) {
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(name, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	usage, err := testserver.Measure(b, cmd)
	if err != nil {
		b.Fatalf("%s: %v\n%s", name, err, &stderr)
	}
	return usage, stdout.Bytes()
}

// decant measures one run of the command, and returns its output.
func (b *bench) decant(args ...string) (sample, []byte) {
	return b.command(testserver.Binary(b), args...)
}

// running is a command as a contender.
func (b *bench) running(args ...string) contender {
	return func() sample { usage, _ := b.decant(args...); return usage }
}

// sync measures `decant sync`, and checks that it read so many documents.
func (b *bench) sync(documents int, args ...string) sample {
	usage, output := b.decant(append([]string{"sync", "--json"}, args...)...)
	var result report.Sync
	b.must(json.Unmarshal(output, &result))
	var read int64
	for _, c := range result.Collections {
		read += c.Documents
	}
	if read != int64(documents) {
		b.Fatalf("decant read %d documents of %d", read, documents)
	}
	return usage
}
