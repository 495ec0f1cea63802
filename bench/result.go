package main

import (
	"fmt"
	"strings"
	"time"
)

// result is one line of the table.
type result struct {
	// part tells apart the lines of one row.
	part string
	// got is decant's figure, and cost what its process used, if that was measured.
	got  string
	cost sample
	// against names the baseline or floor, with its figure.
	against string
	ratio   string
	// goal is empty for a line that only informs.
	goal string
	met  bool
}

const (
	nameWidth = 44
	megabyte  = 1e6
	// memoryGoal holds for documents of ordinary size.
	memoryGoal = 150 * megabyte
	// floorGoal holds for every pair of source and target that has no goal of its own.
	floorGoal = 1.3
	// secondPassGoal holds, in first copies, for verify and for a sync that finds nothing changed.
	secondPassGoal = 1.5
)

var widths = []int{nameWidth, 9, 8, 7, 42, 13, 22, 3}

func printHeader() {
	printLine("Work", "decant", "CPU", "Peak", "Against", "Ratio", "Goal", "Met")
	rules := make([]string, len(widths))
	for i, width := range widths {
		rules[i] = strings.Repeat("-", width)
	}
	printLine(rules...)
}

func printLine(cells ...string) {
	for i, cell := range cells {
		fmt.Printf("| %-*s ", widths[i], cell)
	}
	fmt.Println("|")
}

// report prints a result.
func (b *bench) report(r result) {
	name, cpu, peak, met := b.name, "", "", ""
	if r.part != "" {
		name += ": " + r.part
	}
	if r.cost.Peak > 0 {
		cpu, peak = seconds(r.cost.CPU), megabytes(r.cost.Peak)
	}
	switch {
	case r.met:
		met = "yes"
	case r.goal != "":
		met = "NO"
	}
	printLine(name, r.got, cpu, peak, r.against, r.ratio, r.goal, met)
}

// faster holds decant to at least so many times the speed of a baseline.
func faster(got sample, name string, baseline sample, times float64) result {
	r, ratio := beside(got, name, baseline), ratioOf(baseline, got)
	r.ratio, r.goal, r.met = fmt.Sprintf("%.2fx speed", ratio), fmt.Sprintf("at least %gx", times), ratio >= times
	return r
}

// within holds decant to at most so many times the time of a floor.
func within(got sample, name string, floor sample, times float64) result {
	r := beside(got, name, floor)
	r.goal, r.met = fmt.Sprintf("at most %gx", times), ratioOf(got, floor) <= times
	return r
}

// beside compares without a goal.
func beside(got sample, name string, other sample) result {
	return result{
		got: seconds(got.Wall), cost: got,
		against: name + ", " + seconds(other.Wall), ratio: fmt.Sprintf("%.2fx time", ratioOf(got, other)),
	}
}

// under holds a time below a limit.
func under(got sample, limit time.Duration) result {
	return result{got: seconds(got.Wall), cost: got, goal: "under " + seconds(limit), met: got.Wall < limit}
}

// lean holds the peak memory below its goal.
func lean(got sample) result {
	return result{part: "memory", got: megabytes(got.Peak), goal: "under " + megabytes(memoryGoal), met: got.Peak < memoryGoal}
}

// as names the part of its row that a result is.
func (r result) as(part string) result {
	r.part = part
	return r
}

func ratioOf(a, b sample) float64 { return a.Wall.Seconds() / b.Wall.Seconds() }

func seconds(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%.0f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}

func megabytes(n int64) string { return fmt.Sprintf("%.0f MB", float64(n)/megabyte) }
