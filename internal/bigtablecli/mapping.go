package bigtablecli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"github.com/decant/decant/bigtablemap"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/cli"
)

const (
	bucketScheme = "gs://"
	objectUsage  = bucketScheme + "BUCKET/FAMILY/ENVIRONMENT/VERSION.json"
)

func command(app *cli.App) *cobra.Command {
	return group("bigtable", "Write events to Bigtable, and keep its mappings in Cloud Storage",
		group("mapping", "Keep Bigtable mappings in Cloud Storage", pushCommand(app), pullCommand(app)), writeCommand(app))
}

// group returns a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	c := &cobra.Command{Use: name, Short: short}
	c.AddCommand(commands...)
	return c
}

func pushCommand(app *cli.App) *cobra.Command {
	c := &cobra.Command{
		Use: "push FILE[#VERSION] " + objectUsage, Short: "Upload a mapping, unless a different one is there", Args: cli.Arguments("FILE", "OBJECT"),
	}
	force := c.Flags().Bool("force", false, "replace a different mapping")
	c.RunE = func(c *cobra.Command, args []string) error {
		if err := push(c.Context(), args[0], args[1], *force); err != nil {
			return err
		}
		_, err := fmt.Fprintf(app.Stdout, "%s holds the mapping\n", cli.Printable(args[1]))
		return err
	}
	return c
}

func push(ctx context.Context, from, to string, force bool) error {
	mapping, err := loadMapping(ctx, from)
	if err != nil {
		return err
	}
	bucket, object, err := openObject(ctx, to)
	if err != nil {
		return err
	}
	if force {
		return bucket.Replace(ctx, object, mapping)
	}
	err = bucket.Upload(ctx, object, mapping)
	if _, conflict := errors.AsType[*bigtablemap.ConflictError](err); conflict {
		return fault.Usage("%w\nPush it as a new version, or replace the stored one with --force", err)
	}
	return err
}

func pullCommand(app *cli.App) *cobra.Command {
	return &cobra.Command{
		Use: "pull " + objectUsage, Short: "Print a stored mapping", Args: cli.Arguments("OBJECT"),
		RunE: func(c *cobra.Command, args []string) error {
			mapping, err := loadObject(c.Context(), args[0])
			if err != nil {
				return err
			}
			encoder := json.NewEncoder(app.Stdout)
			encoder.SetIndent("", "  ")
			encoder.SetEscapeHTML(false)
			return encoder.Encode(mapping)
		},
	}
}

// loadMapping reads FILE, FILE#VERSION or gs://BUCKET/OBJECT.
func loadMapping(ctx context.Context, location string) (bigtablemap.Mapping, error) {
	if !cli.IsPath(location) {
		return loadObject(ctx, location)
	}
	mapping, err := bigtablemap.ReadFile(location)
	if at := strings.LastIndex(location, "#"); at >= 0 && errors.Is(err, fs.ErrNotExist) {
		mapping, err = bigtablemap.ReadFileVersion(location[:at], location[at+1:])
	}
	if errors.Is(err, bigtablemap.ErrNoSections) {
		err = fmt.Errorf("%w, as in %s#VERSION", err, location)
	}
	return mapping, fault.Mark(err, fault.ErrUsage)
}

func loadObject(ctx context.Context, url string) (bigtablemap.Mapping, error) {
	bucket, object, err := openObject(ctx, url)
	if err != nil {
		return bigtablemap.Mapping{}, err
	}
	return bucket.Load(ctx, object)
}

func openObject(ctx context.Context, url string) (bucket *bigtablemap.Bucket, object string, err error) {
	path, stored := strings.CutPrefix(url, bucketScheme)
	name, object, _ := strings.Cut(path, "/")
	if !stored || name == "" || object == "" || strings.HasSuffix(object, "/") {
		return nil, "", fault.Usage("%q names no object; write %s", url, objectUsage)
	}
	bucket, err = bigtablemap.OpenBucket(ctx, name)
	return bucket, object, err
}
