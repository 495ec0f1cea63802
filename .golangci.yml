version: "2"

run:
  allow-serial-runners: true

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/decant/decant]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - funlen
    - gocheckcompilerdirectives
    - gocognit
    - intrange
    - misspell
    - modernize
    - nolintlint
    - reassign
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign

  settings:
    funlen: {lines: 80, statements: -1}
    gocognit: {min-complexity: 30}
    nolintlint: {require-explanation: true, require-specific: true}
    forbidigo:
      forbid:
        - pattern: ^(fmt\.Print.*|print|println|os\.Exit|log\.(Fatal|Panic|Print).*)$
          msg: library code neither prints nor exits
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB,TB"}]
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck]
        - name: file-length-limit
          arguments: [{max: 600}]
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-naming

    # Imports run downward: command, library and engine, stores, contracts, mapping, document.
    depguard:
      rules:
        document:
          files: ["${base-path}/{document,fault}/**", "!$test"]
          list-mode: lax
          allow: [github.com/decant/decant/document, github.com/decant/decant/fault]
          deny:
            - {pkg: github.com/decant/decant, desc: documents and faults are the lowest layer}
        below-the-engine:
          files:
            - "${base-path}/{mapping,source,target,report}/**"
            - "${base-path}/internal/{expression,layout,mask,shred,sqlstore}/**"
            - "!$test"
          deny:
            - {pkg: github.com/decant/decant$, desc: the library is a higher layer}
            - {pkg: github.com/decant/decant/internal/engine, desc: the engine is a higher layer}
            - {pkg: github.com/decant/decant/internal/cli, desc: the command line is a higher layer}
        no-source:
          files: ["${base-path}/{mapping,target}/**", "${base-path}/internal/{layout,shred,sqlstore}/**", "!$test"]
          deny:
            - {pkg: github.com/decant/decant/source, desc: mappings and targets know no source}
        no-target:
          files: ["${base-path}/{mapping,source}/**", "!$test"]
          deny:
            - {pkg: github.com/decant/decant/target, desc: mappings and sources know no target}
        no-store:
          files:
            - "${base-path}/*.go"
            - "${base-path}/{report,cluster}/**"
            - "${base-path}/internal/{engine,expression,layout,mask,shred,sqlstore}/**"
            - "!$test"
          deny:
            - {pkg: github.com/decant/decant/source/, desc: the library imports no store}
            - {pkg: github.com/decant/decant/target/, desc: the library imports no store}
            - {pkg: github.com/decant/decant/internal/cli, desc: the command line is a higher layer}
        no-sdk:
          files:
            - "${base-path}/*.go"
            - "${base-path}/source/*.go"
            - "${base-path}/{document,fault,mapping,report,target}/**"
            - "${base-path}/source/{dump,mongodb}/**"
            - "${base-path}/internal/{engine,expression,layout,mask,shred,sqlstore}/**"
            - "!$test"
          deny:
            - {pkg: cloud.google.com/, desc: MongoDB to SQL links no Google SDK}
            - {pkg: google.golang.org/, desc: MongoDB to SQL links no Google SDK}
            - {pkg: go.temporal.io/, desc: only the cluster package links Temporal}
        no-test-servers:
          files: ["!$test", "!${base-path}/bench/**", "!${base-path}/internal/testserver/**", "!${base-path}/**test/*.go"]
          deny:
            - {pkg: github.com/decant/decant/internal/testserver, desc: test servers are for tests and benchmarks}

  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: '(^|/)(cmd|bench|examples|internal/testserver/stopwatch)/|_test\.go$', linters: [forbidigo]}
      - {path: '_test\.go$', linters: [funlen]}
