# The Airbyte source:  docker build --platform linux/amd64 -t decant-airbyte .
# The plain command:   docker build --target decant -t decant .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /decant ./cmd/decant

# Airbyte starts a connector from a shell script, so the image needs a shell.
FROM alpine:3 AS base
RUN apk add --no-cache bash ca-certificates
COPY --from=build /decant /usr/local/bin/decant

FROM base AS decant
RUN adduser -D -u 1000 -h /data decant
USER 1000
WORKDIR /data
ENTRYPOINT ["/usr/local/bin/decant"]

FROM base AS airbyte
RUN adduser -D -u 1000 -h /airbyte airbyte && ln -s decant /usr/local/bin/decant-airbyte
USER airbyte
WORKDIR /airbyte
ENV AIRBYTE_ENTRYPOINT=/usr/local/bin/decant-airbyte
ENTRYPOINT ["/usr/local/bin/decant-airbyte"]
