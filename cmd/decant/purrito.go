package main

import "github.com/decant/decant/internal/purrito"

func init() { plugins = append(plugins, purrito.Plugin) }
