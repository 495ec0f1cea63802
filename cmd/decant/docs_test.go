package main

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decant/decant/internal/cli"
)

const readme = "../../README.md"

var (
	commandLine = regexp.MustCompile(`(?m)^(?:\$ | +|ExecStart=\S*/)?decant ([a-z].*?)(?: +[#>] .*)?$`)
	codeBlock   = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")
	placeholder = regexp.MustCompile(`\[flags\]|COMMAND$`)
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor = regexp.MustCompile(`[^\w -]`)
)

// pages returns the text of the manual by file.
func pages(t *testing.T) map[string]string {
	files, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	texts := map[string]string{}
	for _, file := range append(files, readme) {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		texts[file] = string(text)
	}
	return texts
}

// TestDocumentedCommandLinesAreUnderstood also covers those that need a cloud account, since it runs none.
func TestDocumentedCommandLinesAreUnderstood(t *testing.T) {
	lines := 0
	for file, text := range pages(t) {
		for _, block := range codeBlock.FindAllStringSubmatch(text, -1) {
			for _, line := range commandLine.FindAllStringSubmatch(block[2], -1) {
				if lines++; !placeholder.MatchString(line[1]) {
					checkCommandLine(t, file+": "+line[0], strings.Fields(strings.NewReplacer("'", "", "[", "", "]", "").Replace(line[1])))
				}
			}
		}
	}
	require.Greater(t, lines, 30)
}

func checkCommandLine(t *testing.T, place string, words []string) {
	app, output := cli.New("", plugins), new(bytes.Buffer)
	app.Stdout, app.Stderr = output, output
	command, rest, err := app.Root().Find(words)
	require.NoError(t, err, place)
	if command.DisableFlagParsing { // it reads its flags before it prints its help
		require.Zero(t, app.Main(append(append([]string{"decant"}, words...), "-h")), "%s\n%s", place, output)
		return
	}
	require.NoError(t, command.ParseFlags(rest), place)
	require.NoError(t, command.ValidateArgs(command.Flags().Args()), place)
}

func TestLinksLeadSomewhere(t *testing.T) {
	texts := pages(t)
	for file, text := range texts {
		if file != readme {
			require.Contains(t, texts[readme], "(docs/"+filepath.Base(file)+")", "the README lists every page")
		}
		for _, found := range link.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
			to := file
			if found[1] != "" {
				to = filepath.Join(filepath.Dir(file), found[1])
			}
			_, err := os.Stat(to)
			require.NoError(t, err, file)
			if found[2] != "" {
				require.Contains(t, anchors(texts[to]), found[2], "%s links to %s", file, to)
			}
		}
	}
}

func anchors(text string) (names []string) {
	for _, found := range heading.FindAllStringSubmatch(text, -1) {
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-"))
	}
	return names
}
