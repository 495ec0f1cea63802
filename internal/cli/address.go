package cli

import (
	"os"
	"slices"
	"strings"

	"github.com/decant/decant/fault"
)

// defaultTarget is used where neither the user nor a plugin names one.
const defaultTarget = "decant.db"

// Resolve returns an address as it was given or, for env:NAME, from the environment. Its passwords are hidden from then on.
func (a *App) Resolve(address string) (string, error) {
	if name, indirect := strings.CutPrefix(address, "env:"); indirect {
		if address = strings.TrimSpace(os.Getenv(name)); address == "" {
			return "", fault.Usage("the environment variable %s is empty or not set; set it to an address", name)
		}
	}
	a.Hide(address)
	return address, nil
}

// IsPath reports whether an address is a file or folder rather than a URL.
func IsPath(address string) bool { return !strings.Contains(address, "://") }

// HasScheme reports whether an address starts, in any case, with one of the prefixes, such as "postgres://".
func HasScheme(address string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.EqualFold(address[:min(len(address), len(prefix))], prefix) })
}

func (a *App) sources() (kinds []*SourceKind) {
	for _, p := range a.plugins {
		if p.Source != nil {
			kinds = append(kinds, p.Source)
		}
	}
	return kinds
}

func (a *App) targets() (kinds []*TargetKind) {
	for _, p := range a.plugins {
		if p.Target != nil {
			kinds = append(kinds, p.Target)
		}
	}
	return kinds
}

type kind interface{ form() Address }

func (a Address) form() Address { return a }

// findKind returns the store that an address belongs to, and the address with its prefix in lower case.
func findKind[K kind](role, address string, kinds []K) (found K, _ string, err error) {
	for _, k := range kinds {
		for _, prefix := range k.form().Prefixes {
			if HasScheme(address, prefix) {
				return k, prefix + address[len(prefix):], nil
			}
		}
	}
	if i := slices.IndexFunc(kinds, func(k K) bool { return k.form().Matches != nil && k.form().Matches(address) }); i >= 0 {
		return kinds[i], address, nil
	}
	if scheme, _, isURL := strings.Cut(address, "://"); isURL {
		address = scheme + "://..."
	}
	return found, "", fault.Usage("%s is not a %s that decant knows. Use one of:\n%s", address, role, strings.TrimRight(usages(kinds), "\n"))
}

func usages[K kind](kinds []K) string {
	var text strings.Builder
	for _, k := range kinds {
		for line := range strings.SplitSeq(k.form().Usage, "\n") {
			text.WriteString("  " + line + "\n")
		}
	}
	return text.String()
}

func (a *App) addressHelp() string {
	return "Sources:\n" + usages(a.sources()) + "\nTargets:\n" + usages(a.targets()) +
		"\nenv:NAME reads an address from the environment, which keeps its password out of the process list.\n"
}
