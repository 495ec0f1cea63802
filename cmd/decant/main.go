// Command decant mirrors document databases into tables or files, and keeps the mirror current.
package main

import (
	"os"
	"runtime/debug"
	_ "time/tzdata" // expressions name time zones, which a bare container lacks

	"github.com/decant/decant/internal/cli"
)

// version is set by the linker in a release.
var version string

// plugins is filled by this package's other files, one for each store or feature.
var plugins []cli.Plugin

// softMemoryLimit makes the collector keep garbage from doubling what the batches under way need.
const softMemoryLimit = 96 << 20

func main() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	os.Exit(cli.New(version, plugins).Main(os.Args))
}
