// Package e2e holds the tests that use decant as its users do: from a real source, through the command
// or the library, into every SQL target, judged by what plain queries find there.
package e2e
