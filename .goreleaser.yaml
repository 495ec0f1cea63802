version: 2
project_name: decant

before:
  hooks:
    - scripts/completions

builds:
  - main: ./cmd/decant
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ['-s -w -X main.version={{ .Version }}']
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    files: [LICENSE, README.md, CHANGELOG.md, docs, {src: .completions/*, dst: completions}]

nfpms:
  - formats: [deb]
    description: Mirrors document databases into SQL tables or files, and keeps the mirror current
    homepage: https://github.com/decant/decant
    maintainer: The decant authors
    license: Apache-2.0
    section: database
    recommends: [ca-certificates]
    contents:
      - {src: .completions/decant.bash, dst: /usr/share/bash-completion/completions/decant}
      - {src: .completions/decant.zsh, dst: /usr/share/zsh/vendor-completions/_decant}
      - {src: .completions/decant.fish, dst: /usr/share/fish/vendor_completions.d/decant.fish}
      - {src: LICENSE, dst: /usr/share/doc/decant/copyright}
      - {src: docs/*, dst: /usr/share/doc/decant/}

checksum:
  name_template: checksums.txt

# CHANGELOG.md serves instead.
changelog:
  disable: true
