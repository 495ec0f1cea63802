// Package textfile opens files as users save them: gzipped or not, with or without a byte order mark.
package textfile

import (
	"bufio"
	"bytes"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const bufferSize = 64 << 10

// File reads the content of a file. Offsets count the bytes that Read gives.
type File struct {
	file    *os.File
	content *bufio.Reader
	offset  int64
	// seekable says that the content is the file's own bytes.
	seekable bool
}

// OpenBinary opens a file, and unpacks it if it is gzipped.
func OpenBinary(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{file: file, content: bufio.NewReaderSize(file, bufferSize), seekable: true}
	if head, _ := f.content.Peek(bufferSize); bytes.HasPrefix(head, []byte("\x1f\x8b\x08")) && unpacks(head) {
		unpacked, err := gzip.NewReader(f.content)
		if err != nil {
			file.Close()
			return nil, err
		}
		f.decode(unpacked)
	}
	return f, nil
}

// unpacks tells gzip from a BSON document of 559,903 bytes, whose length starts with the same bytes.
func unpacks(head []byte) bool {
	unpacked, err := gzip.NewReader(bytes.NewReader(head))
	if err == nil {
		_, err = unpacked.Read(make([]byte, 1))
	}
	return err == nil || len(head) < bufferSize
}

// Open is OpenBinary for text, which it gives as UTF-8 without a byte order mark.
func Open(path string) (*File, error) {
	f, err := OpenBinary(path)
	if err != nil {
		return nil, err
	}
	// No ASCII text needs the decoder, which would rule out seeking.
	if head, _ := f.content.Peek(1); len(head) == 1 && head[0] >= 0xEF {
		f.decode(transform.NewReader(f.content, unicode.BOMOverride(transform.Nop)))
	}
	return f, nil
}

func (f *File) decode(content io.Reader) {
	f.content, f.seekable = bufio.NewReaderSize(content, bufferSize), false
}

func (f *File) Read(p []byte) (int, error) {
	n, err := f.content.Read(p)
	f.offset += int64(n)
	return n, err
}

// Peek returns the next n bytes, or as many as there are, without reading past them.
func (f *File) Peek(n int) []byte {
	head, _ := f.content.Peek(n)
	return head
}

// Offset returns the position of the next read.
func (f *File) Offset() int64 { return f.offset }

// Seekable reports whether SkipTo costs nothing.
func (f *File) Seekable() bool { return f.seekable }

// SkipTo moves forward to an offset.
func (f *File) SkipTo(offset int64) error {
	if !f.seekable || offset == f.offset {
		_, err := io.CopyN(io.Discard, f, offset-f.offset)
		return err
	}
	f.content.Reset(f.file)
	f.offset = offset
	_, err := f.file.Seek(offset, io.SeekStart)
	return err
}

// Stat describes the file that was opened, even if another has taken its name since.
func (f *File) Stat() (os.FileInfo, error) { return f.file.Stat() }

// Close closes the file.
func (f *File) Close() error { return f.file.Close() }

// Line returns the number of the line that holds an offset of a text file, or zero if the file cannot be opened.
func Line(path string, offset int64) int {
	f, err := Open(path)
	if err != nil {
		return 0
	}
	defer f.Close()
	var breaks lineCounter
	_, _ = io.CopyN(&breaks, f, offset) // a file that ends early has its fault on the last line
	return int(breaks) + 1
}

type lineCounter int

func (c *lineCounter) Write(p []byte) (int, error) {
	*c += lineCounter(bytes.Count(p, []byte{'\n'}))
	return len(p), nil
}
