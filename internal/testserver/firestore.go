package testserver

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"strconv"
)

// SharedFirestore returns the test binary's Firestore emulator. It keeps each project apart.
var SharedFirestore = Shared(StartFirestore)

// StartFirestore starts Google's Firestore emulator: the JAR that FIRESTORE_EMULATOR_JAR names, or else that of
// the Debian package google-cloud-cli-firestore-emulator.
func StartFirestore(t TB) *Process {
	t.Helper()
	jar := cmp.Or(os.Getenv("FIRESTORE_EMULATOR_JAR"), "/usr/lib/google-cloud-sdk/platform/cloud-firestore-emulator/cloud-firestore-emulator.jar")
	if _, err := os.Stat(jar); err != nil {
		Missing(t, "the Firestore emulator is not installed; set FIRESTORE_EMULATOR_JAR")
	}
	port := Port(t)
	return Start(t, Command{
		Path: Program(t, "java"),
		Args: []string{
			"-Duser.language=en", "-cp", jar,
			"com.google.cloud.datastore.emulator.firestore.CloudFirestore", "--host", "127.0.0.1", "--port", strconv.Itoa(port),
		},
		Port: port,
		Ready: func(ctx context.Context) error {
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+loopback(port), nil)
			if err != nil {
				return err
			}
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return err
			}
			return response.Body.Close()
		},
	})
}
