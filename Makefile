# Programs that a target needs and the machine lacks go into this cache.
export REPLICATORD_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/replicatord
export PATH := $(PATH):$(REPLICATORD_CACHE)/bin

ifndef VERSION
TAG     := $(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null)
COMMIT  := $(shell git rev-parse --short HEAD 2>/dev/null)
VERSION := $(or $(TAG:v%=%),0.0.0-dev$(COMMIT:%=+g%))
endif

PREFIX  ?= /usr/local
ARCHES  := amd64 arm64
SHELLS  := bash zsh fish
BUILD    = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'

.PHONY: build setup lint test demo torture bench completions dist install clean help

build: ## build bin/replicatord, a static binary
	$(BUILD) -o bin/replicatord ./cmd/replicatord

setup: ## install the servers and tools that the tests run
	@scripts/install tarantool sources percona-toolkit chromium promtool

lint: ## check the Go, the Lua and the alert rules
	@scripts/install linters promtool
	go vet -tags heavy ./...
	"$(REPLICATORD_CACHE)/bin/golangci-lint" run ./...
	env luacheck --quiet .
	env promtool check rules configs/alerts.yml
	env promtool test rules configs/alerts_test.yml

# Go's test cache cannot see the servers or the daemon's binary, hence -count=1.
# Packages run one at a time, because each starts as many servers as a small machine can run.
test: setup lint ## lint, then test with the race detector; REPLICATORD_SOURCES=8.4,mariadb narrows it
	go test -race -count=1 -p 1 -timeout 60m ./...

demo: ## replicate a dating site until Ctrl-C, or for DURATION=30s; TARGETS=3 makes three copies
	@scripts/install tarantool source
	@go run ./demo $(DURATION:%=-duration %) $(TARGETS:%=-targets %)

torture: setup ## random writes, DDL and faults; SEEDS=200 runs that many, SEED=7 repeats one
	TORTURE_SEEDS=$(SEEDS) TORTURE_SEED=$(SEED) go test -v -count=1 -timeout 0 ./test/torture

bench: setup ## measure speed; ARGS=-h lists the options
	go run ./test/bench $(ARGS)

completions: build
	mkdir -p bin/completions
	for shell in $(SHELLS); do bin/replicatord completion $$shell >bin/completions/$$shell || exit; done

dist: completions ## build binaries, .deb and .rpm files for amd64 and arm64 in dist/; HOMEPAGE=URL is their URL
	@scripts/install nfpm
	rm -rf dist
	for arch in $(ARCHES); do \
		GOOS=linux GOARCH=$$arch $(BUILD) -o dist/replicatord-linux-$$arch ./cmd/replicatord || exit; \
		for format in deb rpm; do \
			ARCH=$$arch VERSION=$(VERSION) "$(REPLICATORD_CACHE)/bin/nfpm" package \
				--config packaging/nfpm.yaml --packager $$format --target dist/ || exit; \
		done; \
	done
	cd dist && sha256sum replicatord* >SHA256SUMS

# Under sudo, what `make completions` built is used as it is, since root may have no Go.
install: $(if $(and $(SUDO_USER),$(wildcard bin/completions/fish)),,completions) ## install under DESTDIR and PREFIX (/usr/local)
	sed 's|/usr/bin/replicatord|$(PREFIX)/bin/replicatord|' packaging/replicatord@.service >bin/replicatord@.service
	install -D -m 755 bin/replicatord "$(DESTDIR)$(PREFIX)/bin/replicatord"
	install -D -m 644 bin/replicatord@.service "$(DESTDIR)$(PREFIX)/lib/systemd/system/replicatord@.service"
	install -D -m 644 packaging/sysusers.conf "$(DESTDIR)$(PREFIX)/lib/sysusers.d/replicatord.conf"
	install -D -m 644 packaging/example.yaml "$(DESTDIR)$(PREFIX)/share/replicatord/example.yaml"
	install -D -m 644 configs/alerts.yml "$(DESTDIR)$(PREFIX)/share/replicatord/alerts.yml"
	install -D -m 644 configs/grafana-dashboard.json "$(DESTDIR)$(PREFIX)/share/replicatord/grafana-dashboard.json"
	install -D -m 644 bin/completions/bash "$(DESTDIR)$(PREFIX)/share/bash-completion/completions/replicatord"
	install -D -m 644 bin/completions/zsh "$(DESTDIR)$(PREFIX)/share/zsh/site-functions/_replicatord"
	install -D -m 644 bin/completions/fish "$(DESTDIR)$(PREFIX)/share/fish/vendor_completions.d/replicatord.fish"
	@echo "To run it under systemd, first create its account: systemd-sysusers"

clean: ## remove bin/ and dist/
	rm -rf bin dist

help: ## list these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "%-9s %s\n", $$1, $$2 }' Makefile
