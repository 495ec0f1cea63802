# ARGS goes to `go test` or to the benchmark: make test ARGS='-race ./source/...', make bench ARGS='-scale 0.1'.

.PHONY: build test lint bench

build:
	CGO_ENABLED=0 go build -o decant ./cmd/decant

test:
	@scripts/with-servers scripts/test $(ARGS)

lint:
	golangci-lint run ./...
	go vet ./...

bench:
	@scripts/with-servers go run ./bench $(ARGS)
