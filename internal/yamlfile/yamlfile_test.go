package yamlfile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/yamlfile"
)

type settings struct {
	Names  []string          `yaml:"names"`
	Labels map[string]string `yaml:"labels"`
}

func read(t *testing.T, text string) (s settings, err error) {
	file := filepath.Join(t.TempDir(), "s.yaml")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	_, err = yamlfile.Read(file, &s)
	return s, err
}

func TestReadsAFileSavedOnWindows(t *testing.T) {
	s, err := read(t, "\ufeffnames: [&n a]\r\nlabels:\r\n  k: *n\r\n")
	require.NoError(t, err)
	require.Equal(t, settings{[]string{"a"}, map[string]string{"k": "a"}}, s)
}

func TestRefusesWithThePlace(t *testing.T) {
	var many strings.Builder
	for i := range 20_001 {
		fmt.Fprintf(&many, "k%d: v, ", i)
	}
	for want, text := range map[string]string{
		"s.yaml:1: the file is empty":                        "# nothing\n",
		`s.yaml:2: unknown key "name"; did you mean "names"`: "labels:\nname: [a]",
		"s.yaml:1: expected a list":                          "names: a",
		"s.yaml:1: expected one value":                       "names: [[a]]",
		"s.yaml:1: expected lines of the form":               "labels: [a]",
		"s.yaml:1: at most 20000 keys":                       "labels: {" + many.String() + "}",
	} {
		_, err := read(t, text)
		require.ErrorIs(t, err, fault.ErrUsage, want)
		require.ErrorContains(t, err, want)
	}
}
