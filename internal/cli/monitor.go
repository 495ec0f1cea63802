package cli

import (
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/report"
)

const (
	// failingLimit outlasts an election or a restart of either server.
	failingLimit = time.Minute
	// silenceLimit is how long a follower may give no sign of life. An idle one still moves its position.
	silenceLimit = 5 * time.Minute
)

// monitor turns a run's events into metrics and a health check.
type monitor struct {
	registry                             *prometheus.Registry
	documents, written, deleted, misfits *prometheus.CounterVec
	rejects                              *prometheus.GaugeVec
	retries                              prometheus.Counter
	lastSync                             prometheus.Gauge
	now                                  func() time.Time

	mu                      sync.Mutex
	stream                  report.Stream
	following               bool
	lastEvent, failingSince time.Time
}

func newMonitor() *monitor {
	m := &monitor{registry: prometheus.NewRegistry(), now: time.Now}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(m.registry)
	counter := func(name, help, label string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	m.documents = counter("decant_documents_read_total", "Documents read from the source.", "collection")
	m.written = counter("decant_rows_written_total", "Rows written.", "table")
	m.deleted = counter("decant_rows_deleted_total", "Rows deleted.", "table")
	m.misfits = counter("decant_misfits_total", "Values written to _extra because their column cannot hold them.", "table")
	m.rejects = factory.NewGaugeVec(prometheus.GaugeOpts{Name: "decant_rejects", Help: "Rejected documents, as of the last round."}, []string{"collection"})
	m.retries = factory.NewCounter(prometheus.CounterOpts{Name: "decant_retries_total", Help: "Failures that were tried again."})
	m.lastSync = factory.NewGauge(prometheus.GaugeOpts{Name: "decant_last_sync_timestamp_seconds", Help: "When the last round ended."})
	m.registry.MustRegister(m)
	return m
}

var (
	lagMetric        = prometheus.NewDesc("decant_lag_seconds", "Age of the stored position in the change stream.", nil, nil)
	consistentMetric = prometheus.NewDesc("decant_consistent", "1 while the mirror holds a state that the source really had.", nil, nil)
)

// Describe implements prometheus.Collector.
func (m *monitor) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- lagMetric
	descriptions <- consistentMetric
}

// Collect measures the lag at the time of the scrape, so that it grows while the mirror is stuck.
func (m *monitor) Collect(metrics chan<- prometheus.Metric) {
	m.mu.Lock()
	stream := m.stream
	m.mu.Unlock()
	if stream.Position == 0 {
		return
	}
	var consistent float64
	if stream.Consistent {
		consistent = 1
	}
	metrics <- prometheus.MustNewConstMetric(lagMetric, prometheus.GaugeValue, max(m.now().Sub(stream.Time).Seconds(), 0))
	metrics <- prometheus.MustNewConstMetric(consistentMetric, prometheus.GaugeValue, consistent)
}

func (m *monitor) observe(e report.Event) {
	m.track(e)
	switch e.Kind {
	case report.Retrying:
		m.retries.Inc()
	case report.Progressed:
		m.documents.WithLabelValues(Printable(e.Collection)).Add(float64(e.Read))
	case report.Synced:
		m.lastSync.SetToCurrentTime()
		for _, c := range e.Sync.Collections {
			m.rejects.WithLabelValues(Printable(c.Name)).Set(float64(c.Rejects))
		}
	}
	for name, counts := range e.Result.Tables {
		table := Printable(name)
		m.written.WithLabelValues(table).Add(float64(counts.Written))
		m.deleted.WithLabelValues(table).Add(float64(counts.Deleted))
		m.misfits.WithLabelValues(table).Add(float64(sum(counts.Misfits)))
	}
}

func (m *monitor) track(e report.Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastEvent = m.now()
	switch e.Kind {
	case report.Begun, report.Ended:
		if e.Phase == report.Follow {
			m.following = e.Kind == report.Begun
		}
	case report.Retrying:
		if m.failingSince.IsZero() {
			m.failingSince = m.lastEvent
		}
	case report.Moved:
		m.stream, m.failingSince = *e.Stream, time.Time{}
	case report.Progressed, report.Synced:
		m.failingSince = time.Time{}
	}
}

// health gives no cause of a failure, since whoever can reach the port may read it.
func (m *monitor) health(w http.ResponseWriter, _ *http.Request) {
	m.mu.Lock()
	failing := !m.failingSince.IsZero() && m.now().Sub(m.failingSince) > failingLimit
	silent := m.following && m.now().Sub(m.lastEvent) > silenceLimit
	m.mu.Unlock()
	if failing || silent {
		http.Error(w, "no progress; see the log", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func (m *monitor) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", m.health)
	return mux
}

func (m *monitor) serve(job *Job) (stop func(), err error) {
	listener, err := net.Listen("tcp", job.Listen)
	if err != nil {
		return nil, fault.Usage("--listen: %w; give a free host and port, such as 127.0.0.1:9464", err)
	}
	server := &http.Server{Handler: m.handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	go server.Serve(listener) //nolint:errcheck // it ends only by Close, and retries failed accepts
	job.Logf("Serving /metrics and /healthz on http://%s", listener.Addr())
	return func() { _ = server.Close() }, nil
}
