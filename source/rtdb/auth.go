package rtdb

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"

	"github.com/decant/decant/fault"
)

var scopes = []string{
	"https://www.googleapis.com/auth/firebase.database",
	"https://www.googleapis.com/auth/userinfo.email",
}

// tokens hands out access tokens. The nil value serves the emulator.
type tokens struct {
	load func() (*auth.Credentials, error)

	mu          sync.Mutex
	credentials *auth.Credentials
	last        string
}

func newTokens(key []byte, transport http.RoundTripper) (*tokens, error) {
	options := &credentials.DetectOptions{Scopes: scopes, Client: &http.Client{Transport: transport, Timeout: requestTimeout}}
	t := &tokens{load: func() (*auth.Credentials, error) {
		if key == nil {
			return credentials.DetectDefault(options)
		}
		return credentials.NewCredentialsFromJSON(credentials.ServiceAccount, key, options)
	}}
	var err error
	if t.credentials, err = t.load(); err != nil {
		return nil, fault.Unavailable("load the JSON key of a service account with the role Firebase Realtime Database "+
			"Viewer (GOOGLE_APPLICATION_CREDENTIALS): %w", err)
	}
	return t, nil
}

// token returns a token that has not run out. If the database has refused one, it is not given again.
func (t *tokens) token(ctx context.Context, refused string) (string, error) {
	if t == nil {
		return "owner", nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if refused != "" && refused == t.last {
		fresh, err := t.load() // the library has no other way to drop its cached token
		if err != nil {
			return "", fault.Unavailable("load the credentials again: %w", err)
		}
		t.credentials = fresh
	}
	token, err := t.credentials.Token(ctx)
	if err != nil {
		return "", fault.Mark(fmt.Errorf("get an access token: %w", err), tokenFault(err))
	}
	t.last = token.Value
	return token.Value, nil
}

func tokenFault(err error) error {
	refusal, refused := errors.AsType[*auth.Error](err)
	if _, cut := errors.AsType[*url.Error](err); cut || refused && refusal.Temporary() {
		return fault.ErrTransient
	}
	return fault.ErrUnavailable
}
