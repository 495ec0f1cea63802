package targettest

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/decant/decant/target"
)

func stateVersions(s suite) {
	st := s.open(target.Sync)
	sameList(s.T, "a new target", st.state(""))
	st.put(entry("a", "one", 0), entry("b", "one", target.AnyVersion))
	st.put(entry("a", "two", 1), entry("b", "one", target.AnyVersion))
	sameList(s.T, "after two writes", st.state(""), "a=two@2", "b=one@2")

	for _, wrong := range []target.Entry{entry("a", "x", 0), entry("a", "x", 1), entry("a", "x", 3), entry("c", "x", 1), {Key: "a", Version: 1}} {
		_, err := st.Commit(s.Context(), target.Batch{State: []target.Entry{entry("b", "x", 2), wrong}})
		fails(s.T, fmt.Sprintf("%s at version %d", wrong.Key, wrong.Version), err, target.ErrConflict)
	}
	sameList(s.T, "after conflicts", st.state(""), "a=two@2", "b=one@2")

	st.put(target.Entry{Key: "a", Version: 2}, target.Entry{Key: "b", Version: target.AnyVersion}, target.Entry{Key: "c", Version: target.AnyVersion})
	sameList(s.T, "after deletes", st.state(""))
	st.put(entry("a", "anew", 0))
	sameList(s.T, "written anew", st.state(""), "a=anew@1")
}

func statePrefixes(s suite) {
	st := s.open(target.Sync)
	for _, key := range []string{"a/1", "a/2", "A/1", "a_1", "a%1", `a\1`, "ab", "ab ", "../a", "b"} {
		st.put(entry(key, "", 0))
	}
	for prefix, want := range map[string][]string{
		"a/": {"a/1=@1", "a/2=@1"}, "A": {"A/1=@1"}, "a_": {"a_1=@1"}, "a%": {"a%1=@1"}, `a\`: {`a\1=@1`},
		"ab": {"ab =@1", "ab=@1"}, "..": {"../a=@1"}, "c": nil,
	} {
		sameList(s.T, "entries under "+prefix, st.state(prefix), want...)
	}

	st.commit(target.Batch{Forget: []string{"a_", "A"}})
	same(s.T, "entries left", len(st.state("")), 8)
	st.commit(target.Batch{Forget: []string{"a", "."}, State: []target.Entry{entry("a/1", "new", 0)}})
	sameList(s.T, "forgotten and then written", st.state(""), "a/1=new@1", "b=@1")

	stop := errors.New("stop")
	fails(s.T, "a visit that fails", st.State(s.Context(), "", func(target.Entry) error { return stop }), stop)
}

func stateValues(s suite) {
	key, value := strings.Repeat("k", 200), strings.Repeat("\x00\xff'\"\\é", 300_000)
	st := s.open(target.Sync)
	written := entry(key, value, 0)
	st.put(written)
	clear(written.Value)
	sameList(s.T, "2 MB of any bytes", st.state(key), key+"="+value+"@1")
	st.close()
	sameList(s.T, "the same, reopened", s.open(target.Read).state(key), key+"="+value+"@1")
}

func stateRace(s suite) {
	stores := []store{s.open(target.Sync), s.open(target.Join)}
	for version := range int64(3) {
		var (
			racers  sync.WaitGroup
			winners atomic.Int64
		)
		for i := range 6 {
			racers.Go(func() {
				_, err := stores[i%2].Commit(s.Context(), target.Batch{State: []target.Entry{entry("turn", "mine", version)}})
				if err == nil {
					winners.Add(1)
				} else if !errors.Is(err, target.ErrConflict) {
					s.Error(err)
				}
			})
		}
		racers.Wait()
		same(s.T, fmt.Sprint("winners at version ", version), winners.Load(), 1)
	}
	sameList(s.T, "state", stores[0].state(""), "turn=mine@3")
}
