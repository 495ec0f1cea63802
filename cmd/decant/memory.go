package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// softMemoryLimit makes the collector keep garbage from doubling what the batches under way need.
	softMemoryLimit = 96 << 20
	// firstGCPercent puts off the next collection until the heap has 32 MB, which a small run never reaches.
	firstGCPercent = 800
)

func tuneCollector() {
	if os.Getenv("GOMEMLIMIT") == "" {
		limitMemory()
	}
	if os.Getenv("GOGC") == "" {
		usual := debug.SetGCPercent(firstGCPercent)
		afterCollection(func() { debug.SetGCPercent(usual) })
	}
}

// limitMemory gives way while huge documents or thousands of collections need more than the limit,
// or the collector would never rest.
func limitMemory() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	limit := int64(softMemoryLimit)
	if needed := int64(live[0].Value.Uint64()); needed > limit {
		limit = needed * 3 / 2
	}
	debug.SetMemoryLimit(limit)
	afterCollection(limitMemory)
}

// afterCollection calls do after the next collection, for which its new pointer is garbage.
func afterCollection(do func()) { runtime.AddCleanup(new(*byte), func(do func()) { do() }, do) }
