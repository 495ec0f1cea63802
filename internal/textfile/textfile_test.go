package textfile_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/decant/decant/document"
	"github.com/decant/decant/internal/textfile"
)

func save(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func pack(content []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(content)
	_ = w.Close()
	return packed.Bytes()
}

func TestEveryFormGivesTheSameText(t *testing.T) {
	const text = "one\ntwö\nthree"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte(text))
	for name, content := range map[string][]byte{
		"plain": []byte(text), "marked": []byte("\uFEFF" + text), "UTF-16": wide,
		"gzipped": pack([]byte(text)), "gzipped UTF-16": pack(wide),
	} {
		path := save(t, content)
		f, err := textfile.Open(path)
		if err != nil {
			t.Fatal(name, err)
		}
		if err := f.SkipTo(4); err != nil {
			t.Fatal(name, err)
		}
		rest, err := io.ReadAll(f)
		if err != nil || string(rest) != text[4:] || f.Offset() != int64(len(text)) || textfile.Line(path, 9) != 3 {
			t.Errorf("%s: read %q up to %d: %v", name, rest, f.Offset(), err)
		}
		f.Close()
	}
}

func TestBSONThatStartsLikeGzip(t *testing.T) {
	d := document.New(document.Field{Name: "text", Value: document.NewString(strings.Repeat("x", 0x088B1F-16))})
	f, err := textfile.OpenBinary(save(t, d))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if got, err := io.ReadAll(f); err != nil || !bytes.Equal(got, d) || !bytes.HasPrefix(d, pack(nil)[:3]) {
		t.Errorf("read %d of %d bytes: %v", len(got), len(d), err)
	}
}
