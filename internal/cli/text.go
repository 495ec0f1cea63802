package cli

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

const (
	hidden = "xxxxx"
	// Shorter passwords are hidden only inside addresses, since they also occur in ordinary words.
	minSecret = 4
)

var (
	// The password runs to the last @ that is not in a parameter, so that it may hold any character.
	userPassword    = regexp.MustCompile(`(?s)(:/+[^:/\s]*:)([^@]*(?:@[^@?]*)*)@`)
	secretParameter = regexp.MustCompile(`(?i)((?:password|passwd|secret|token|auth|api_?key)[=:])('[^']*'|[^&,\s"]+)`)
	// portAndPath is what follows the first colon of an address with no password, but an @ in a parameter.
	portAndPath = regexp.MustCompile(`^\d+[,/?].*=[^=]*$`)
)

// secrets is a last line of defence, for the messages of drivers and of the flag parser.
type secrets struct {
	mu    sync.Mutex
	known []string
}

func (s *secrets) learn(address string) {
	var found []string
	if match := userPassword.FindStringSubmatch(address); match != nil && !portAndPath.MatchString(match[2]) {
		// A URL parser quotes the piece at which it gave up.
		found = append(strings.FieldsFunc(match[2], func(r rune) bool { return strings.ContainsRune("/?#@:", r) }), match[2])
	}
	for _, match := range secretParameter.FindAllStringSubmatch(address, -1) {
		found = append(found, strings.Trim(match[2], "'"))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, secret := range found {
		decoded, _ := url.PathUnescape(secret)
		s.known = append(s.known, secret, decoded, strings.Trim(strconv.Quote(secret), `"`))
	}
	s.known = slices.DeleteFunc(s.known, func(secret string) bool { return len(secret) < minSecret })
	slices.SortFunc(s.known, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	s.known = slices.Compact(s.known)
}

var passwordInMessage = regexp.MustCompile(`(://[^:/@\s]*:)[^\s/]*@|((?i:password)=)[^&\s"]+`)

func (s *secrets) hide(message string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, secret := range s.known {
		message = hideSecret(message, secret)
	}
	return passwordInMessage.ReplaceAllStringFunc(message, func(match string) string {
		parts := passwordInMessage.FindStringSubmatch(match)
		if parts[1] != "" {
			return parts[1] + hidden + "@"
		}
		return parts[2] + hidden
	})
}

// hideSecret spares a URL's scheme, which a development password often equals.
func hideSecret(message, secret string) string {
	parts := strings.Split(message, secret+"://")
	for i, part := range parts {
		parts[i] = strings.ReplaceAll(part, secret, hidden)
	}
	return strings.Join(parts, secret+"://")
}

// Printable escapes what a terminal would act on, so that a user's name stays text on one line.
func Printable(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(text[:size])
		} else {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}

func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Printable(strings.ReplaceAll(line, "\t", "  "))
	}
	return strings.Join(lines, "\n")
}

// counted gives "1 row" or "1,200 rows".
func counted(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return humanize.Comma(n) + " " + noun + "s"
}

func seconds(s float64) string {
	if s < 60 {
		return fmt.Sprintf("%.1fs", s)
	}
	return time.Duration(s * float64(time.Second)).Round(time.Second).String()
}

func moment(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return t.UTC().Format(time.RFC3339)
}
