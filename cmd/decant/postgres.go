package main

import (
	"github.com/decant/decant/internal/cli"
	"github.com/decant/decant/target"
	"github.com/decant/decant/target/postgres"
)

func init() {
	plugins = append(plugins, cli.Plugin{Target: &cli.TargetKind{
		Address: cli.Address{Prefixes: []string{"postgres://", "postgresql://"}, Usage: "postgres://HOST/DATABASE"},
		New:     func(job *cli.Job) (target.Target, error) { return postgres.New(job.TargetAddress, job.Schema), nil },
	}})
}
