package rtdb

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/decant/decant/fault"
)

const (
	emulatorVariable = "FIREBASE_DATABASE_EMULATOR_HOST"
	// requestTimeout lies just past the server's own limit.
	requestTimeout = 16 * time.Minute
	maxRedirects   = 5
	maxConnections = 64
	maxErrorBytes  = 4 << 10
)

var (
	// errRefused marks a request that asked for too much. Firebase says 400 both for that and for a request that it
	// does not understand, so callers try a smaller or plainer one.
	errRefused = errors.New("refused")
	// errLongReply is a refusal by the client itself.
	errLongReply = fault.Mark(errors.New("the reply is too long to hold"), errRefused)
	errDenied    = errors.New("denied")
)

// Options adjust a client. The zero value suits most uses.
type Options struct {
	// Credentials is the JSON key of a service account. Nil means Google's Application Default Credentials.
	Credentials []byte
	// PageSize is the most children that one request asks for. Zero leaves it to their size.
	PageSize int
	// Transport replaces the default one, for requests to the database and for tokens.
	Transport http.RoundTripper
}

// Client reads the children of a node as JSON. It is safe for concurrent use.
type Client struct {
	address  Address
	http     *http.Client
	tokens   *tokens
	emulator string
	// host changes when the server names the database's real region.
	host       atomic.Pointer[string]
	pageSize   int
	priorities bool
	// pageSizes holds the size that last suited each collection, for the next scan of it.
	pageSizes sync.Map
}

// NewClient makes no request. With FIREBASE_DATABASE_EMULATOR_HOST set, it ignores the credentials.
func NewClient(address Address, options Options) (*Client, error) {
	transport := options.Transport
	if transport == nil {
		transport = &http.Transport{
			Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: maxConnections,
			IdleConnTimeout: time.Minute, TLSHandshakeTimeout: time.Minute,
		}
	}
	c := &Client{
		address: address, pageSize: cmp.Or(max(options.PageSize, 0), maxPageSize),
		emulator: strings.TrimSuffix(strings.TrimPrefix(os.Getenv(emulatorVariable), "http://"), "/"),
	}
	c.http = &http.Client{Transport: transport, Timeout: requestTimeout, CheckRedirect: c.redirect}
	c.host.Store(&address.Host)
	var err error
	if c.emulator == "" {
		c.tokens, err = newTokens(options.Credentials, transport)
	}
	return c, err
}

// Close releases the idle connections.
func (c *Client) Close() error {
	c.http.CloseIdleConnections()
	return nil
}

// redirect carries the token on to Firebase's other hosts, which net/http would not do, and follows nothing else.
func (c *Client) redirect(next *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects || c.emulator == "" && !isFirebase(next.URL) {
		return http.ErrUseLastResponse
	}
	next.Header.Set("Authorization", via[0].Header.Get("Authorization"))
	return nil
}

// get returns the reply for a node, or errLongReply if that has over limit bytes.
func (c *Client) get(ctx context.Context, path Path, query url.Values, limit int) (body []byte, err error) {
	var token, refused string
	for range 3 { // one try, one in the right region and one with a new token
		if token, err = c.tokens.token(ctx, refused); err != nil {
			break
		}
		host := *c.host.Load()
		body, err = c.request(ctx, c.url(host, path, query), token, limit)
		if errors.Is(err, errDenied) && refused == "" {
			refused = token
		} else if err == nil || host == *c.host.Load() {
			break
		}
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return body, err
}

func (c *Client) url(host string, path Path, query url.Values) string {
	scheme := "https"
	if c.emulator != "" {
		named := url.Values{"ns": {c.address.Name()}}
		maps.Copy(named, query)
		scheme, host, query = "http", c.emulator, named
	}
	// Servers differ on whether a plus sign is a space, so none is sent.
	escape := strings.NewReplacer("+", "%20", "%2F", "/").Replace
	return scheme + "://" + host + escape(url.QueryEscape(path.String())) + ".json?" + strings.ReplaceAll(query.Encode(), "+", "%20")
}

func (c *Client) request(ctx context.Context, address, token string, limit int) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, fault.Usage("%s must be HOST:PORT", emulatorVariable)
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := c.http.Do(request)
	if err != nil {
		// The wrapper would quote the URL, with the keys in it.
		return nil, fault.Mark(fmt.Errorf("reach %s: %w", request.URL.Host, errors.Unwrap(err)), fault.ErrTransient)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, c.failure(response)
	}
	return readBody(response, limit)
}

func readBody(response *http.Response, limit int) ([]byte, error) {
	size := response.ContentLength
	var body bytes.Buffer
	if size <= int64(limit) {
		body.Grow(int(size) + bytes.MinRead + 1)
		var err error
		if size, err = body.ReadFrom(io.LimitReader(response.Body, int64(limit)+1)); err != nil {
			return nil, fault.Mark(fmt.Errorf("read a reply: %w", err), fault.ErrTransient)
		}
	}
	if size > int64(limit) {
		return nil, errLongReply
	}
	return body.Bytes(), nil
}

// failure classifies a reply that holds no data.
func (c *Client) failure(response *http.Response) error {
	var reply struct{ Error, CorrectURL string }
	_ = json.NewDecoder(io.LimitReader(response.Body, maxErrorBytes)).Decode(&reply) // a proxy's page leaves only the status
	err := fmt.Errorf("%s answered %d %q", response.Request.URL.Host, response.StatusCode,
		cmp.Or(reply.Error, http.StatusText(response.StatusCode)))
	switch status := response.StatusCode; {
	case status == http.StatusBadRequest, status == http.StatusRequestEntityTooLarge:
		return fault.Mark(err, errRefused)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fault.Mark(fault.Unavailable("%w; give the service account the role Firebase Realtime Database Viewer", err), errDenied)
	case status == http.StatusNotFound:
		if moved, invalid := ParseAddress(reply.CorrectURL); invalid == nil && moved.Name() == c.address.Name() {
			c.host.Store(&moved.Host)
		}
		return fault.Unavailable("%w; check the database's name, or give its URL as the Firebase console shows it", err)
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return fault.Mark(err, fault.ErrTransient)
	}
	return fault.Mark(err, fault.ErrUnavailable)
}
