package testserver

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// RTDBName is the name of the database that an RTDB serves.
const RTDBName = "test-db"

// RTDBOptions turn on the awkward parts of the REST contract.
type RTDBOptions struct {
	// MaxReply refuses longer replies.
	MaxReply int
	// MaxQueried refuses every query on a node with more children.
	MaxQueried int
	// StrictShallow refuses a shallow read with any other parameter, as the reference says.
	StrictShallow bool
	// Region moves the database from firebaseio.com to a regional host.
	Region string
	// RedirectTo names a host to which every other sends its readers.
	RedirectTo string
	// TokenLife is how long an access token is said to last. Zero is an hour.
	TokenLife time.Duration
	// Latency delays each reply.
	Latency time.Duration
	// Intercept sees each read first, and reports whether it has answered.
	Intercept func(http.ResponseWriter, *http.Request) bool
}

// RTDB stands in for Firebase Realtime Database and Google's token service. It follows their REST documentation.
// Reached at Addr it acts as the emulator does, and through RoundTrip as the hosted service.
type RTDB struct {
	Addr string
	// Requests and Tokens count the reads and the tokens issued.
	Requests, Tokens atomic.Int64

	options RTDBOptions
	root    atomic.Pointer[treeNode]
	revoked atomic.Int64
	client  *http.Client
}

// StartRTDB serves a JSON text.
func StartRTDB(t TB, data string, options RTDBOptions) *RTDB {
	t.Helper()
	db := &RTDB{options: options}
	db.Load(t, strings.NewReader(data))
	server := httptest.NewServer(db)
	t.Cleanup(server.Close)
	db.Addr, db.client = server.Listener.Addr().String(), server.Client()
	return db
}

// Load replaces all the data.
func (db *RTDB) Load(t TB, data io.Reader) {
	t.Helper()
	root, err := parseTree(jsontext.NewDecoder(data, jsontext.AllowInvalidUTF8(true)))
	check(t, "load the database", err)
	db.root.Store(root)
}

// Env is the setting that sends a client to this server.
func (db *RTDB) Env() string { return "FIREBASE_DATABASE_EMULATOR_HOST=" + db.Addr }

// RoundTrip sends a request to this server, whatever host it names.
func (db *RTDB) RoundTrip(request *http.Request) (*http.Response, error) {
	local := request.Clone(request.Context())
	local.Host, local.URL.Scheme, local.URL.Host = request.URL.Host, "http", db.Addr
	response, err := db.client.Transport.RoundTrip(local)
	if err == nil {
		response.Request = request
	}
	return response, err
}

// Revoke voids the tokens issued so far.
func (db *RTDB) Revoke() { db.revoked.Store(db.Tokens.Load()) }

var serviceAccountKey = Shared(func(t TB) []byte {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, "make a key", err)
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
})

// ServiceAccount returns a JSON key that gets its tokens from this server.
func (db *RTDB) ServiceAccount(t TB) []byte {
	key, _ := json.Marshal(map[string]string{
		"type": "service_account", "client_email": "viewer@example.test",
		"private_key": string(serviceAccountKey(t)), "token_uri": "http://" + db.Addr + "/token",
	})
	return key
}

func (db *RTDB) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/token" {
		db.issueToken(w, r)
		return
	}
	db.Requests.Add(1)
	time.Sleep(db.options.Latency)
	if db.options.Intercept != nil && db.options.Intercept(w, r) || !db.admit(w, r) {
		return
	}
	reply, refusal := db.read(r.URL)
	if db.options.MaxReply > 0 && len(reply) > db.options.MaxReply {
		refusal = tooBig
	}
	if refusal != "" {
		refuse(w, http.StatusBadRequest, refusal)
		return
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(reply)))
	_, _ = w.Write(reply)
}

const tooBig = "Data requested exceeds the maximum size that can be accessed with a single request."

func refuse(w http.ResponseWriter, status int, message string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"error": %q}`, message)
}

func (db *RTDB) issueToken(w http.ResponseWriter, r *http.Request) {
	_, claims, _ := strings.Cut(r.FormValue("assertion"), ".")
	claims, _, _ = strings.Cut(claims, ".")
	text, _ := base64.RawURLEncoding.DecodeString(claims)
	if !strings.Contains(string(text), "auth/firebase.database") || !strings.Contains(string(text), "auth/userinfo.email") {
		refuse(w, http.StatusBadRequest, "invalid_scope")
		return
	}
	fmt.Fprintf(w, `{"access_token": "%s-%d", "token_type": "Bearer", "expires_in": %.0f}`,
		Password, db.Tokens.Add(1), cmp.Or(db.options.TokenLife, time.Hour).Seconds())
}

// admit checks the method, the host and the token.
func (db *RTDB) admit(w http.ResponseWriter, r *http.Request) bool {
	home := RTDBName + ".firebaseio.com"
	if db.options.Region != "" {
		home = RTDBName + "." + db.options.Region + ".firebasedatabase.app"
	}
	emulated, token := r.Host == db.Addr, r.Header.Get("Authorization")
	serial, _ := strconv.ParseInt(strings.TrimPrefix(token, "Bearer "+Password+"-"), 10, 64)
	switch elsewhere := db.options.RedirectTo; {
	case r.Method != http.MethodGet:
		refuse(w, http.StatusUnauthorized, "A viewer may only read.")
	case elsewhere != "" && r.Host != elsewhere:
		http.Redirect(w, r, "https://"+elsewhere+r.URL.RequestURI(), http.StatusTemporaryRedirect)
	case r.Host == RTDBName+".firebaseio.com" && r.Host != home:
		w.WriteHeader(http.StatusNotFound)
		fmt.Fprintf(w, `{"correctUrl": "https://%s", "error": "Database lives in a different region."}`, home)
	case emulated && r.FormValue("ns") != RTDBName, !emulated && r.Host != home && r.Host != elsewhere:
		refuse(w, http.StatusNotFound, "No such database.")
	case emulated && token != "Bearer owner", !emulated && serial <= db.revoked.Load():
		refuse(w, http.StatusUnauthorized, "Unauthorized request.")
	default:
		return true
	}
	return false
}

func (db *RTDB) read(u *url.URL) (reply []byte, refusal string) {
	path, ok := strings.CutSuffix(u.Path, ".json")
	if !ok || strings.ContainsAny(strings.TrimSuffix(path, "/.priority"), ".#$[]") {
		return nil, "Invalid path."
	}
	n := db.root.Load()
	for key := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		n = n.child(key)
	}
	query := u.Query()
	query.Del("ns")
	export := query.Get("format") == "export"
	switch {
	case query.Has("shallow") && (query.Has("orderBy") || query.Has("format") || db.options.StrictShallow && len(query) > 1):
		return nil, "Mixing 'shallow' and querying parameters is not supported."
	case n == nil, n.scalar != nil && query.Has("orderBy"):
		return []byte("null"), ""
	case query.Has("shallow"):
		return n.render(n.listed(query), false, func(*treeNode) []byte { return []byte("true") }), ""
	case !query.Has("orderBy"):
		return n.text(export), ""
	case db.options.MaxQueried > 0 && len(n.children) > db.options.MaxQueried:
		return nil, tooBig
	}
	children, refusal := n.queried(query)
	return n.render(children, export, func(child *treeNode) []byte { return child.cachedText(export) }), refusal
}

// listed applies the parameters that Firebase's command line sends with a shallow read.
func (n *treeNode) listed(query url.Values) []*treeNode {
	if !query.Has("startAfter") {
		return limited(n.children, query)
	}
	return limited(n.children[n.past(query.Get("startAfter")):], query)
}

func (n *treeNode) past(key string) int {
	i, found := n.search(key)
	if found {
		i++
	}
	return i
}

func (n *treeNode) queried(query url.Values) (children []*treeNode, refusal string) {
	if query.Get("orderBy") != `"$key"` {
		return nil, "Index not defined."
	}
	var bounds [2]string
	for i, name := range []string{"startAt", "endAt"} {
		if query.Has(name) && (json.Unmarshal([]byte(query.Get(name)), &bounds[i]) != nil || strings.ContainsAny(bounds[i], ".#$[]/")) {
			return nil, name + " must be a valid key, as a JSON string."
		}
	}
	from, to := 0, len(n.children)
	if query.Has("startAt") {
		from, _ = n.search(bounds[0])
	}
	if query.Has("endAt") {
		to = n.past(bounds[1])
	}
	return limited(n.children[from:max(from, to)], query), ""
}

func limited(children []*treeNode, query url.Values) []*treeNode {
	if limit, err := strconv.Atoi(query.Get("limitToFirst")); err == nil {
		return children[:min(limit, len(children))]
	}
	if limit, err := strconv.Atoi(query.Get("limitToLast")); err == nil {
		return children[max(len(children)-limit, 0):]
	}
	return children
}
