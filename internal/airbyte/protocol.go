package airbyte

import (
	"bufio"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/decant/decant/document"
	"github.com/decant/decant/fault"
)

// message is one line of output. One payload is set, the one that Type names.
type message struct {
	Type             string            `json:"type"`
	Spec             json.RawMessage   `json:"spec,omitempty"`
	ConnectionStatus *connectionStatus `json:"connectionStatus,omitempty"`
	Catalog          *catalog          `json:"catalog,omitempty"`
	State            *state            `json:"state,omitempty"`
	Log              *logLine          `json:"log,omitempty"`
	Trace            *trace            `json:"trace,omitempty"`
}

type connectionStatus struct {
	Status  string `json:"status"`
	Message string `json:"message,omitempty"`
}

type catalog struct {
	Streams []stream `json:"streams"`
}

type stream struct {
	Name               string          `json:"name"`
	JSONSchema         json.RawMessage `json:"json_schema"`
	SupportedSyncModes []string        `json:"supported_sync_modes"`
	IsResumable        bool            `json:"is_resumable"`
}

type configuredCatalog struct {
	Streams []struct {
		Stream descriptor `json:"stream"`
	} `json:"streams"`
}

type descriptor struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
}

type state struct {
	Type   string `json:"type"`
	Stream struct {
		Descriptor descriptor `json:"stream_descriptor"`
		State      checkpoint `json:"stream_state"`
	} `json:"stream"`
	SourceStats struct {
		RecordCount float64 `json:"recordCount"`
	} `json:"sourceStats"`
}

// checkpoint is how far a read has come. A complete one has no key, so that the next sync starts afresh.
type checkpoint struct {
	// Node is the database and path, since a key means nothing under another.
	Node     string `json:"node"`
	After    []byte `json:"after_base64,omitempty"`
	Complete bool   `json:"complete"`
}

type logLine struct {
	Level   string `json:"level"`
	Message string `json:"message"`
}

type trace struct {
	Type         string        `json:"type"`
	EmittedAt    int64         `json:"emitted_at"`
	Error        *traceError   `json:"error,omitempty"`
	StreamStatus *streamStatus `json:"stream_status,omitempty"`
}

type traceError struct {
	Message     string `json:"message"`
	FailureType string `json:"failure_type"`
}

type streamStatus struct {
	Descriptor descriptor `json:"stream_descriptor"`
	Status     string     `json:"status"`
}

// output writes messages. Its first failure sticks, and comes back from every later send.
type output struct{ *bufio.Writer }

func (o output) send(m message) error {
	if err := json.NewEncoder(o).Encode(m); err != nil {
		return err
	}
	return o.Flush()
}

func (o output) trace(t trace) error {
	t.EmittedAt = time.Now().UnixMilli()
	return o.send(message{Type: "TRACE", Trace: &t})
}

func (o output) status(stream descriptor, status string) error {
	return o.trace(trace{Type: "STREAM_STATUS", StreamStatus: &streamStatus{stream, status}})
}

func (o output) failure(err error) error {
	failureType := "system_error"
	switch {
	case errors.Is(err, fault.ErrUsage), errors.Is(err, fault.ErrUnavailable):
		failureType = "config_error"
	case errors.Is(err, fault.ErrTransient):
		failureType = "transient_error"
	}
	return o.trace(trace{Type: "ERROR", Error: &traceError{err.Error(), failureType}})
}

func (o output) state(stream descriptor, at checkpoint, records int) error {
	s := state{Type: "STREAM"}
	s.Stream.Descriptor, s.Stream.State, s.SourceStats.RecordCount = stream, at, float64(records)
	return o.send(message{Type: "STATE", State: &s})
}

// recordStart returns the text that the records of one page share.
func recordStart(stream descriptor) []byte {
	start := document.AppendASCIIQuote([]byte(`{"type":"RECORD","record":{"stream":`), []byte(stream.Name))
	if stream.Namespace != "" {
		start = document.AppendASCIIQuote(append(start, `,"namespace":`...), []byte(stream.Namespace))
	}
	start = strconv.AppendInt(append(start, `,"emitted_at":`...), time.Now().Unix()*1000, 10)
	return append(start, `,"data":{"key":`...)
}

func (o output) record(start []byte, key string, value []byte) error {
	line := document.AppendASCIIQuote(append(o.AvailableBuffer(), start...), []byte(key))
	line = document.AppendASCIIQuote(append(line, `,"value":`...), value)
	_, err := o.Write(append(line, "}}}\n"...))
	return err
}
