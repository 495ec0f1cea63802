package bigtablecli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/decant/decant/bigtablemap"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/bigtableapi"
	"github.com/decant/decant/internal/bigtablewrite"
	"github.com/decant/decant/internal/cli"
)

func writeCommand(app *cli.App) *cobra.Command {
	c := &cobra.Command{
		Use:   "write ADDRESS --" + mappingFlag + " MAPPING",
		Short: "Write events from standard input to a table",
		Long: "Write events from standard input to " + scheme + "PROJECT/INSTANCE/TABLE, one JSON object a line:\n\n" +
			`  {"row_key": "u1", "family": "orders", "event_time": "2024-05-01T10:00:00Z", "cells": {"user_id": "7"}}` + "\n\n" +
			"A line that fails is reported and the rest are written; the exit code is then 3.",
		Args: cli.Arguments("ADDRESS"),
	}
	location := c.Flags().String(mappingFlag, "", mappingUsage)
	create := c.Flags().Bool("create", false, "make the table or a family if it is missing")
	c.RunE = func(c *cobra.Command, args []string) error {
		if *location == "" {
			return fault.Usage("name a mapping with --%s; a file of {} stores the names as they are", mappingFlag)
		}
		mapping, err := loadMapping(c.Context(), *location)
		if err != nil {
			return err
		}
		mapper, err := bigtablemap.NewMapper(mapping)
		if err != nil {
			return err
		}
		return write(c.Context(), app, args[0], c.InOrStdin(), bigtablewrite.Options{
			Mapper: mapper, Create: *create, Failed: func(line int, cause error) { app.Logf("line %d: %v", line, cause) },
		})
	}
	return c
}

func write(ctx context.Context, app *cli.App, address string, input io.Reader, options bigtablewrite.Options) error {
	address, err := app.Resolve(address)
	if err != nil {
		return err
	}
	client, err := bigtableapi.Dial(ctx, address, bigtableapi.WriteScope)
	if err != nil {
		return err
	}
	defer client.Close()
	result, err := bigtablewrite.Write(ctx, client, input, options)
	if err == nil || result != (bigtablewrite.Result{}) {
		fmt.Fprintf(app.Stdout, "%d written, %d failed\n", result.Written, result.Failed)
	}
	if err == nil && result.Failed > 0 {
		return fault.Mark(errors.New("mend the failed lines and run again; a line that is written twice is stored once"), fault.ErrIncomplete)
	}
	return err
}
