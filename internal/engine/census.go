package engine

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/decant/decant/document"
	"github.com/decant/decant/mapping"
	"github.com/decant/decant/source"
)

// hashes is a list of key hashes, packed as it is stored.
type hashes []byte

func (h hashes) with(hash uint64) hashes { return binary.BigEndian.AppendUint64(h, hash) }

func (h hashes) all(yield func(uint64) bool) {
	for len(h) >= 8 && yield(binary.BigEndian.Uint64(h)) {
		h = h[8:]
	}
}

// census holds the hashes of the keys that a scan saw. It finds those seen twice, and the stored keys not seen.
//
// Hashes have 64 bits. Two keys with one hash only cost a second pass. A stale key stays if it has the hash of a
// live one: with a million stale keys among a billion, that happens to one of them in 18,000 scans.
type census struct {
	seen   spool
	counts [partitions]int
}

func (c *census) add(seen hashes) error {
	for ; len(seen) >= 8; seen = seen[8:] {
		partition := partitionOf(binary.BigEndian.Uint64(seen))
		c.counts[partition]++
		if err := c.seen.add(partition, seen[:8]); err != nil {
			return err
		}
	}
	return nil
}

// load puts the hashes of one partition in a set, and returns those that were seen again.
func (c *census) load(partition int, set *hashSet) (again []uint64, err error) {
	set.reset(c.counts[partition])
	err = c.seen.read(partition, func(record []byte) error {
		if hash := binary.BigEndian.Uint64(record); !set.add(hash) {
			again = append(again, hash)
		}
		return nil
	})
	return again, err
}

// repeated returns in order the hashes that were seen more than once.
func (c *census) repeated() (repeated []uint64, err error) {
	var seen hashSet
	for p := range partitions {
		again, err := c.load(p, &seen)
		if err != nil {
			return nil, err
		}
		slices.Sort(again)
		repeated = append(repeated, slices.Compact(again)...)
	}
	return repeated, nil
}

// staleKeys are the stored keys that a scan did not see.
type staleKeys struct {
	keys spool
	// count is their number, and stored that of all the keys that the scan could have seen.
	count, stored int64
}

// stale compares the census with the keys that the target holds.
func (sc *scan) stale(ctx context.Context) (*staleKeys, error) {
	u, stale := sc.unit, new(staleKeys)
	if u.mapping.Deletes == mapping.IgnoreDeleted && (u.mapping.Query == nil || !sc.confirms(u)) {
		return stale, nil // only a document that has left the query would go
	}
	var stored spool
	defer stored.close()
	narrowed, _ := sc.source.(source.Narrowed)
	err := u.stored.Keys(ctx, true, func(key document.Key) error {
		if narrowed != nil && !narrowed.Covers(u.collection.Name, key) {
			return nil
		}
		stale.stored++
		return stored.add(partitionOf(u.hash(key)), key)
	})
	var seen hashSet
	for p := 0; p < partitions && err == nil; p++ {
		if _, err = sc.census.load(p, &seen); err != nil {
			break
		}
		err = stored.read(p, func(key []byte) error {
			if seen.has(u.hash(key)) {
				return nil
			}
			stale.count++
			return stale.keys.add(0, key)
		})
	}
	if err != nil {
		stale.keys.close()
		return nil, fmt.Errorf("list the stored keys: %w", err)
	}
	return stale, nil
}

// keysPerGroup is how many keys are read again, or removed, at a time.
const keysPerGroup = 5000

// inGroups visits the keys in a spool, a group at a time.
func inGroups(keys *spool, visit func([]document.Key) error) error {
	var group []document.Key
	err := keys.readAll(func(key []byte) error {
		if group = append(group, key); len(group) < keysPerGroup {
			return nil
		}
		full := group
		group = nil
		return visit(full)
	})
	if err != nil || len(group) == 0 {
		return err
	}
	return visit(group)
}
