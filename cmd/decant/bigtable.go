package main

import "github.com/decant/decant/internal/bigtablecli"

func init() { plugins = append(plugins, bigtablecli.Plugin) }
