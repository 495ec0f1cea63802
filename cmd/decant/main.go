// Command decant mirrors document databases into tables or files, and keeps the mirror current.
package main

import (
	"os"
	_ "time/tzdata" // expressions name time zones, which a bare container lacks

	"github.com/decant/decant/internal/cli"
)

// version is set by the linker in a release.
var version string

// plugins is filled by this package's other files, one for each store or feature.
var plugins []cli.Plugin

func main() {
	tuneCollector()
	os.Exit(cli.New(version, plugins).Main(os.Args))
}
