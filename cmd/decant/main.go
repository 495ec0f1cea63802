// Command decant mirrors document databases into tables or files, and keeps the mirror current.
package main

import (
	"os"
	"runtime"
	"runtime/debug"
	_ "time/tzdata" // expressions name time zones, which a bare container lacks

	"github.com/decant/decant/internal/cli"
)

// version is set by the linker in a release.
var version string

// plugins is filled by this package's other files, one for each store or feature.
var plugins []cli.Plugin

const (
	// softMemoryLimit makes the collector keep garbage from doubling what the batches under way need.
	softMemoryLimit = 96 << 20
	// firstGCPercent puts off the next collection until the heap has 32 MB, which a small run never reaches.
	firstGCPercent = 800
)

func main() {
	tuneCollector()
	os.Exit(cli.New(version, plugins).Main(os.Args))
}

func tuneCollector() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	if os.Getenv("GOGC") == "" {
		// The new pointer is garbage at once, so the next collection restores the usual pace.
		runtime.AddCleanup(new(*byte), func(usual int) { debug.SetGCPercent(usual) }, debug.SetGCPercent(firstGCPercent))
	}
}
