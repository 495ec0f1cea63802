package ingitdb

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/target"
)

// What is not part of the database lies in two folders: decant's own, and the one that dbmirror also reads.
const (
	stateDir      = ".decant"
	stateFile     = stateDir + "/state.json"
	pendingFile   = stateDir + "/pending.json"
	stagedDir     = stateDir + "/staged"
	syncLockFile  = stateDir + "/sync.lock"
	writeLockFile = stateDir + "/write.lock"

	mirrorDir   = ".datatug-mirror"
	outputFile  = mirrorDir + "/output.json"
	reportFile  = mirrorDir + "/report.json"
	rejectedDir = mirrorDir + "/rejected"

	outputFormat = "datatug-mirror-output/v1"
	// oldKeyEncoding is an earlier name of keyEncoding.
	oldKeyEncoding = "tilde-hex/v1"
)

// output says which Firestore database a folder mirrors.
type output struct {
	Format     string    `json:"format"`
	Source     Firestore `json:"source"`
	IDEncoding string    `json:"id_encoding"`
}

// checkOutput refuses a folder that must not be used. It changes nothing.
func (s *store) checkOutput(ctx context.Context) error {
	entries, err := os.ReadDir(string(s.root))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return fault.Unavailable("open the folder: %w", err)
	}
	marked, err := s.checkSource()
	if err != nil || s.mode.Mode == target.Read {
		return err
	}
	foreign := func(e os.DirEntry) bool { return !strings.HasPrefix(e.Name(), ".") || e.Name() == configDir }
	if !marked && !s.root.has(stateFile) && slices.ContainsFunc(entries, foreign) && !s.mode.Adopt {
		return fault.Usage("%s holds files that decant did not write; choose an empty folder, or use --adopt to write among them", s.root)
	}
	if d := s.options.Definitions; d != nil && (within(d.Dir, string(s.root)) || within(string(s.root), d.Dir)) {
		return fault.Usage("the output %s and the definitions %s must not contain each other", s.root, d.Dir)
	}
	if s.mode.Mode == target.Sync && !s.options.AllowGit {
		return checkGit(ctx, string(s.root))
	}
	return nil
}

func within(outer, inner string) bool {
	rest, err := filepath.Rel(outer, inner)
	return err == nil && filepath.IsLocal(rest)
}

// checkSource reports whether the folder has an output file, and refuses one of another source.
func (s *store) checkSource() (marked bool, err error) {
	data, err := s.root.read(outputFile)
	if data == nil {
		return false, err
	}
	var stored output
	if json.Unmarshal(data, &stored) != nil || stored.Format != outputFormat {
		return true, fault.Usage("%s is not of the format %s; choose another folder", s.root.at(outputFile), outputFormat)
	}
	if stored.IDEncoding != keyEncoding && stored.IDEncoding != oldKeyEncoding {
		return true, fault.Usage("%s names its files by the encoding %q, not %s; choose another folder", s.root, stored.IDEncoding, keyEncoding)
	}
	from := s.options.Firestore
	if s.options.NewSource || from == nil && s.mode.Mode == target.Read || from != nil && *from == stored.Source {
		return true, nil
	}
	return true, fault.Usage("%s mirrors another database, Firestore's %s; choose another folder, or use --new-source", s.root, stored.Source)
}

// markOutput makes the folder decant's.
func (s *store) markOutput(tx *transaction) error {
	tx.write(stateDir+"/.gitignore", []byte("*\n"))
	if s.options.Firestore == nil {
		tx.remove(outputFile)
		return nil
	}
	if s.root.has(outputFile) && !s.options.NewSource {
		return nil
	}
	data, err := json.MarshalIndent(output{outputFormat, *s.options.Firestore, keyEncoding}, "", "  ")
	tx.write(outputFile, append(data, '\n'))
	return err
}

// checkGit refuses a folder in a work tree, unless a committed .gitignore keeps it out for everyone.
func checkGit(ctx context.Context, root string) error {
	top := root
	for !folder(top).has(".git") {
		if filepath.Dir(top) == top {
			return nil
		}
		top = filepath.Dir(top)
	}
	if ignoredForAll(ctx, top, root) {
		return nil
	}
	return fault.Usage("git would track the records in %s; write outside the work tree %s, commit a .gitignore that covers the folder, or use --allow-git", root, top)
}

func ignoredForAll(ctx context.Context, top, root string) bool {
	git := func(input string, args ...string) ([]byte, bool) {
		command := exec.CommandContext(ctx, "git", args...)
		command.Dir, command.Stdin = top, strings.NewReader(input)
		out, err := command.Output()
		return out, err == nil
	}
	inside, _ := filepath.Rel(top, root) // top is above root
	inside = filepath.ToSlash(inside)
	match, ok := git(inside+"/any-collection/any-record\x00", "check-ignore", "--verbose", "--no-index", "--stdin", "-z")
	fields := strings.Split(string(match), "\x00") // the file, line and pattern that decide
	if !ok || len(fields) < 3 || strings.HasPrefix(fields[2], "!") {
		return false
	}
	committed, ok := git("", "show", "HEAD:"+fields[0])
	if !ok || !slices.ContainsFunc(strings.Split(string(committed), "\n"), func(line string) bool { return strings.Trim(line, " \r\uFEFF") == fields[2] }) {
		return false
	}
	tracked, ok := git("", "--literal-pathspecs", "ls-files", "-z", "--", inside)
	return ok && !slices.ContainsFunc(bytes.Split(tracked, []byte{0}), func(file []byte) bool {
		return len(file) > 0 && !strings.HasPrefix(filepath.Base(string(file)), ".git")
	})
}
