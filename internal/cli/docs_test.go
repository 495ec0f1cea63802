package cli_test

import (
	"bufio"
	"context"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant/internal/golden"
	"github.com/decant/decant/internal/testserver"
)

const repository = "../.."

var (
	namedFile    = regexp.MustCompile("(?s)```yaml\n(# (\\S+)\n.*?)```")
	consoleBlock = regexp.MustCompile("(?s)```console\n.*?```")
	sqlBlock     = regexp.MustCompile("(?s)```sql\n(.*?)```")
	serverLine   = regexp.MustCompile(`(?m)^.*://host/.*`)
	goRun        = regexp.MustCompile(`go run \./\w+/`)
	elapsed      = regexp.MustCompile(` in \d+\.\ds\.`)
)

// programPath is the setting that finds decant and the examples, which it builds.
var programPath = testserver.Shared(func(t testserver.TB) string {
	programs := testserver.Dir(t)
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", programs, "./examples/...")
	build.Dir = repository
	if text, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the examples: %v\n%s", err, text)
	}
	return "PATH=" + strings.Join([]string{programs, filepath.Dir(testserver.Binary(t)), os.Getenv("PATH")}, ":")
})

// TestPagesShowRealOutput runs the commands in each page's console blocks, and compares the page with what they print.
func TestPagesShowRealOutput(t *testing.T) {
	path := programPath(t)

	for _, name := range []string{"README.md", "docs/mapping.md", "docs/squealer.md"} {
		t.Run(name, func(t *testing.T) {
			dir, page := t.TempDir(), readPage(t, name)
			require.NoError(t, os.CopyFS(filepath.Join(dir, "examples"), os.DirFS(repository+"/examples")))
			for _, file := range namedFile.FindAllStringSubmatch(page, -1) {
				require.NoError(t, os.WriteFile(filepath.Join(dir, file[2]), []byte(file[1]), 0o600))
			}
			require.Regexp(t, consoleBlock, page)
			session := &console{t, dir, []string{path}}
			golden.Check(t, filepath.Join(repository, name), []byte(consoleBlock.ReplaceAllStringFunc(page, session.replay)))
		})
	}
}

// TestReadmeWorksWithRealServers runs the lines that name a server, in their order.
func TestReadmeWorksWithRealServers(t *testing.T) {
	db, from := testserver.SharedMongo(t).Database(t)
	to, dir := testserver.SharedPostgres(t).Database(t), t.TempDir()
	insert := func() {
		_, err := db.Collection("orders").InsertOne(t.Context(), bson.M{"items": bson.A{"pen"}})
		require.NoError(t, err)
	}
	insert()
	var printed strings.Builder
	addresses := strings.NewReplacer("mongodb://host/shop", "'"+from+"'", "postgres://host/analytics", "'"+to.Address+"'")
	for _, line := range serverLine.FindAllString(readPage(t, "README.md"), -1) {
		command := exec.CommandContext(t.Context(), "sh", "-c", "exec "+addresses.Replace(goRun.ReplaceAllString(line, "")))
		command.Dir, command.Env = dir, []string{programPath(t)}
		if !strings.Contains(line, "--follow") {
			printed.WriteString(output(t, command))
			continue
		}
		stderr, err := command.StderrPipe()
		require.NoError(t, err)
		require.NoError(t, command.Start())
		for log := bufio.NewScanner(stderr); !strings.Contains(log.Text(), "Following"); {
			require.True(t, log.Scan(), "the follower ended")
		}
		insert()
		testserver.Await(t, "the second order", func(ctx context.Context) error {
			return to.DB.QueryRowContext(ctx, "SELECT 1 FROM orders__items HAVING count(*) = 2").Scan(new(int))
		})
		require.NoError(t, command.Process.Signal(os.Interrupt))
		require.NoError(t, command.Wait())
	}
	for _, want := range []string{"Complete: 1 document read", "Equal: 2 documents", "Source: mongodb", "Wrote decant.yaml", "orders: 2 read"} {
		require.Contains(t, printed.String(), want)
	}
}

func TestMongoDBToSQLiteLinksNoCloudSDK(t *testing.T) {
	packages := output(t, exec.Command("go", "list", "-deps", repository+"/examples/mongodb"))
	require.Contains(t, packages, "go.mongodb.org/")
	require.NotRegexp(t, `cloud\.google\.com|google\.golang\.org|go\.temporal\.io`, packages)
}

type console struct {
	t   *testing.T
	dir string
	env []string
}

func (c *console) replay(block string) string {
	var text strings.Builder
	for line := range strings.Lines(block) {
		if setting, ok := strings.CutPrefix(line, "$ export "); ok {
			c.env = append(c.env, strings.TrimSpace(setting))
		}
		if typed, ok := strings.CutPrefix(line, "$ "); ok {
			command := exec.Command("sh", "-c", goRun.ReplaceAllString(typed, ""))
			command.Dir, command.Env = c.dir, c.env
			text.WriteString(line + elapsed.ReplaceAllString(output(c.t, command), " in ..."))
		}
	}
	return "```console\n" + text.String() + "```"
}

func readPage(t *testing.T, name string) string {
	page, err := os.ReadFile(filepath.Join(repository, name))
	require.NoError(t, err)
	return string(page)
}

func output(t *testing.T, command *exec.Cmd) string {
	text, err := command.CombinedOutput()
	require.NoError(t, err, "%s\n%s", command, text)
	return string(text)
}

func TestDocumentedPrivilegesAreEnough(t *testing.T) {
	as := func(user, address, authSource string) string {
		u, err := url.Parse(address)
		require.NoError(t, err)
		u.User = url.UserPassword(user, testserver.Password)
		if query := u.Query(); authSource != "" {
			query.Set("authSource", authSource)
			u.RawQuery = query.Encode()
		}
		return u.String()
	}
	target := testserver.SharedPostgres(t).Database(t)
	grants := sqlBlock.FindStringSubmatch(readPage(t, "docs/service.md"))[1]
	target.Exec(t, strings.ReplaceAll(grants, "LOGIN", "LOGIN PASSWORD '"+testserver.Password+"'"))
	t.Cleanup(func() { target.Exec(t, "DROP OWNED BY analyst", "DROP OWNED BY decant", "DROP ROLE decant, analyst") })

	db, address := testserver.StartMongo(t, testserver.MongoOptions{Members: 1, Auth: true}).Database(t)
	user := bson.D{{Key: "createUser", Value: "decant"}, {Key: "pwd", Value: testserver.Password}, {Key: "roles", Value: bson.A{"read"}}}
	require.NoError(t, db.RunCommand(t.Context(), user).Err())

	from, writer, reader := as("decant", address, db.Name()), as("decant", target.Address, ""), as("analyst", target.Address, "")
	decant := func(args ...string) string {
		return output(t, exec.Command(testserver.Binary(t), append(args, "--schema", "shop")...))
	}
	for _, d := range []bson.M{{"a": 1}, {"later": bson.A{1}}} { // the second arrives by the change stream
		_, err := db.Collection("c").InsertOne(t.Context(), d)
		require.NoError(t, err)
		require.Contains(t, decant("sync", from, writer), "Complete: 1 document read")
	}
	require.Contains(t, decant("verify", from, reader), "Equal: 2 documents")
	require.Contains(t, decant("status", reader), "c__later")
}
