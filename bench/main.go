// Command bench measures decant against its speed targets, each beside a baseline or floor from the same run.
//
//	make bench ARGS='-scale 0.1 -rows "copy/(flat|orders)" -data /var/tmp/decant-bench'
//
// Each file registers its own rows. Servers run on loopback with durability on, and share the machine with decant.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"slices"
)

var (
	scale       = flag.Float64("scale", 1, "multiply the number of documents by this; the goals are stated for 1")
	selection   = flag.String("rows", "", "run only the rows whose names match this regular expression")
	repetitions = flag.Int("n", 3, "measure each contender this many times, and report the median")
	keep        = flag.String("data", "", "keep generated files and MongoDB's data in this folder, for the next run")
	list        = flag.Bool("list", false, "list the rows and stop")
)

// row is one piece of work. It measures decant and whatever it is held against, and reports one or more results.
type row struct {
	name string
	run  func(*bench)
}

var rows []row

// register adds a row. Rows run in the order of their names, which read as group/work.
func register(name string, run func(*bench)) { rows = append(rows, row{name, run}) }

func main() {
	log.SetFlags(0)
	flag.Parse()
	pattern, err := regexp.Compile(*selection)
	if err != nil {
		log.Fatalf("-rows: %v", err)
	}
	rows = slices.DeleteFunc(rows, func(r row) bool { return !pattern.MatchString(r.name) })
	slices.SortFunc(rows, func(a, b row) int { return cmp.Compare(a.name, b.name) })
	switch {
	case len(rows) == 0:
		log.Fatal("no row matches -rows; see -list")
	case *repetitions < 1 || *scale <= 0:
		log.Fatal("-n and -scale must be above zero")
	case *list:
		for _, r := range rows {
			fmt.Println(r.name)
		}
	case !runAll():
		os.Exit(1)
	}
}

// runAll reports whether every row could be measured. A goal that is missed is a result, not a failure.
func runAll() bool {
	fmt.Printf("%s/%s, %d cores, scale %g, median of %d\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), *scale, *repetitions)
	printHeader()
	ok := true
	for _, r := range rows {
		ok = runRow(r) && ok
	}
	return ok
}
