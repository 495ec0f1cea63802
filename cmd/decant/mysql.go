package main

import (
	"github.com/decant/decant/internal/cli"
	"github.com/decant/decant/target"
	"github.com/decant/decant/target/mysql"
)

func init() {
	plugins = append(plugins, cli.Plugin{Target: &cli.TargetKind{
		Address: cli.Address{Prefixes: []string{"mysql://", "mariadb://"}, Usage: "mysql://HOST/DATABASE"},
		New:     func(job *cli.Job) (target.Target, error) { return mysql.New(job.TargetAddress, job.Schema), nil },
	}})
}
