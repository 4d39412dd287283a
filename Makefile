SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
export PATH := $(PATH):/usr/sbin

MODULES := . fiberv3 otel e2e bench
LINT_VERSION := v2.16.0
LINT := $(CURDIR)/.tools/$(LINT_VERSION)/golangci-lint
# go.mod has the oldest versions that work.
NEWEST := github.com/valyala/fasthttp@v1.78.0 github.com/redis/go-redis/v9@v9.24.0
TRIAL := $(CURDIR)/.tools/newest
FUZZTIME := 1m
# Debian keeps this server off the PATH.
POSTGRES := $(lastword postgres $(wildcard /usr/lib/postgresql/*/bin/postgres)):postgresql

# These are slow, and do not depend on those two.
NOT_ON_NEWEST := TestInstall|TestDashboard|TestPrefork|TestSQLite|TestBadSQL|TestStores/Postgres|TestStores/MariaDB|TestStores/SQLite|TestStores/Memcached

say = echo "== $$(date +%T) $(1)"

# Where this is one package, as in e2e, go test reports as it goes.
TESTED = $$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./...)

# Prints each package's result and each slow test, and all of the output on a failure. A skip is a failure.
define go_test
go test -count=1 -parallel 8 -v $(1) 2>&1 | awk ' \
	!/^ *(=== |--- PASS)/ { held = held $$0 "\n" } \
	/^--- PASS.* \([0-9][0-9]+\./ { print "    " $$3, $$4 } \
	/^ *--- SKIP/ { skipped = bad = 1 } \
	/^\? / { held = "" } \
	/^ok / { printf "%s", (bad ? held : $$0 "\n"); held = ""; bad = 0 } \
	/^FAIL\t/ { printf "%s", held; held = "" } \
	{ fflush() } \
	END { printf "%s", held; exit skipped }'
endef

# Installs the Debian packages whose programs are missing, from program:package pairs.
define install
missing=$$(for pair in $(1); do command -v $${pair%:*} >/dev/null || echo $${pair#*:}; done); \
if [ -n "$$missing" ]; then \
	sudo=$$([ $$(id -u) = 0 ] || echo sudo); \
	$$sudo apt-get update -qq; \
	$$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $$missing; \
fi
endef

.PHONY: test lint setup servers bench fuzz pin

test: lint
	@for module in $(MODULES); do \
		$(call say,Testing $$module with the race detector); \
		(cd $$module && $(call go_test,-race $(TESTED))); \
	done
	@$(call say,Testing allocations and a million keys without the race detector)
	@$(call go_test,-run Alloc ./internal/...)
	@cd fiberv3 && BEHAVIOUR=-run=Alloc $(call go_test,-run TestBehaviour .)
	@cd e2e && $(call go_test,-run ManyKeys .)
	@for module in . e2e; do ( \
		$(call say,Testing $$module with $(NEWEST)); \
		cd $$module && cp go.mod $(TRIAL).mod && cp go.sum $(TRIAL).sum && \
		go get -modfile=$(TRIAL).mod -t $(NEWEST) ./... && \
		$(call go_test,-modfile=$(TRIAL).mod -skip '$(NOT_ON_NEWEST)' $(TESTED)) \
	); done
	@$(call say,All passed)

lint: setup
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "gofmt: $$unformatted"; exit 1; }
	@for module in $(MODULES); do \
		$(call say,Building and linting $$module); \
		(cd $$module && go build -o /dev/null ./... && go vet ./... && $(LINT) run ./...); \
	done
	@$(call say,Checking that it compiles for macOS and Windows)
	@for system in darwin windows; do GOOS=$$system go vet ./...; done

# One waits for the network and the other for the CPU, so they run together.
setup:
	@$(MAKE) --silent -j2 servers $(LINT)

servers:
	@$(call say,Installing any servers that are missing)
	@$(call install,redis-server:redis-server nginx:nginx-light chromium:chromium gcc:build-essential git:git \
		$(POSTGRES) pgbouncer:pgbouncer mariadb-install-db:mariadb-server memcached:memcached)

$(LINT):
	@$(call say,Building the linter. This takes a few minutes and happens once)
	@CGO_ENABLED=0 GOBIN=$(dir $@) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

bench:
	@$(call install,redis-server:redis-server wrk:wrk $(POSTGRES))
	cd bench && go run . -docs ../docs

fuzz:
	for package in $$(go list ./...); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) $$package; \
		done; \
	done

# Makes the nested modules require this commit of the library, for users, whose
# builds ignore our replace lines.
pin:
	version=$$(TZ=UTC git show -s --abbrev=12 --date=format-local:%Y%m%d%H%M%S --format=v0.0.0-%cd-%h); \
	for module in $(filter-out .,$(MODULES)); do \
		for ours in $$(awk '$$1 == "replace" { print $$2 }' $$module/go.mod); do \
			go -C $$module mod edit -require=$$ours@$$version; \
		done; \
	done
