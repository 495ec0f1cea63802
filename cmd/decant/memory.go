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
	// gcPercent lets garbage use the room below that limit, so that there are few collections.
	gcPercent = 500
)

func tuneCollector() {
	if os.Getenv("GOMEMLIMIT") == "" {
		limitMemory()
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}

// limitMemory gives way while huge documents or thousands of collections need far more than the limit,
// or the collector would never rest.
func limitMemory() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	limit := int64(softMemoryLimit)
	if needed := int64(live[0].Value.Uint64()); needed > limit*3/2 {
		limit = needed * 3 / 2
	}
	debug.SetMemoryLimit(limit)
	// The new pointer is garbage, so this runs again after the next collection.
	runtime.AddCleanup(new(*byte), func(struct{}) { limitMemory() }, struct{}{})
}
