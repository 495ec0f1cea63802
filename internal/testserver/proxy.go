package testserver

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"
)

// Proxy is a faulty network in front of one server.
type Proxy struct {
	// Addr is its host and port.
	Addr  string
	proxy *toxiproxy.Proxy
}

// StartProxy forwards to the host and port of a server until the test ends.
func StartProxy(t TB, upstream string) *Proxy {
	t.Helper()
	addr := loopback(Port(t))
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	p := &Proxy{addr, toxiproxy.NewProxy(server, addr, addr, upstream)}
	p.Up(t)
	t.Cleanup(p.Down)
	return p
}

// Via returns the address of a database with its host replaced by that of a proxy or pooler.
// A MongoDB client is told to stay with that host, or it would find its way round it.
func Via(t TB, address, addr string) string {
	t.Helper()
	parsed, err := url.Parse(address)
	check(t, "parse an address", err)
	parsed.Host = addr
	if parsed.Scheme == "mongodb" {
		query := parsed.Query()
		query.Set("directConnection", "true")
		parsed.RawQuery = query.Encode()
	}
	return parsed.String()
}

// Down closes every connection and refuses new ones.
func (p *Proxy) Down() { p.proxy.Stop() }

// Up accepts connections again.
func (p *Proxy) Up(t TB) {
	t.Helper()
	check(t, "start a proxy", p.proxy.Start())
}

// Cut closes the connections that are open now.
func (p *Proxy) Cut(t TB) {
	t.Helper()
	p.Down()
	p.Up(t)
}

// Direction is the way that bytes travel.
type Direction string

// The directions.
const (
	ToServer Direction = "upstream"
	ToClient Direction = "downstream"
)

// Latency adds a delay to every round trip.
func (p *Proxy) Latency(t TB, delay time.Duration) {
	t.Helper()
	p.add(t, ToClient, "latency", "latency", delay.Milliseconds())
}

// Bandwidth limits each connection to so many kilobytes a second.
func (p *Proxy) Bandwidth(t TB, direction Direction, kilobytes int64) {
	t.Helper()
	p.add(t, direction, "bandwidth", "rate", kilobytes)
}

// CutAfter closes each connection once it has carried so many bytes.
func (p *Proxy) CutAfter(t TB, direction Direction, bytes int64) {
	t.Helper()
	p.add(t, direction, "limit_data", "bytes", bytes)
}

// Heal undoes Latency, Bandwidth and CutAfter.
func (p *Proxy) Heal() { p.proxy.Toxics.ResetToxics(context.Background()) }

func (p *Proxy) add(t TB, direction Direction, kind, attribute string, value int64) {
	t.Helper()
	toxic := fmt.Sprintf(`{"type": %q, "stream": %q, "attributes": {%q: %d}}`, kind, direction, attribute, value)
	_, err := p.proxy.Toxics.AddToxicJson(strings.NewReader(toxic))
	check(t, "add "+kind, err)
}
