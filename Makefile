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

# These only run the go command, so the race detector has nothing to find in them.
BUILD_TESTS := TestInstall|TestOtherSystems
# These are slow, and do not depend on the modules in NEWEST.
NOT_ON_NEWEST := $(BUILD_TESTS)|TestDashboard|TestPrefork|TestSQLite|TestBadSQL|TestStores/Postgres|TestStores/MariaDB|TestStores/SQLite|TestStores/Memcached

# Compiling is most of the work, and these settings cut it. -trimpath lets
# the install test use what is already compiled. -l turns inlining off, except in
# the packages whose allocations we test and in those that keep the linter busy.
INLINED := std github.com/limiter/... github.com/gofiber/... github.com/valyala/... golang.org/x/tools/... honnef.co/...
QUICK_GOFLAGS := $(shell go env GOFLAGS) -trimpath '-toolexec=env GOGC=400 GOMEMLIMIT=2GiB' \
	'-gcflags=all=-dwarf=false -l' $(INLINED:%=-gcflags=%=-dwarf=false)
test lint: export GOFLAGS := $(QUICK_GOFLAGS)
test lint: export CGO_CFLAGS := -O0

say = echo "== $$(date +%T) $(1)"

# Where this is one package, as in e2e, go test reports as it goes.
TESTED = $$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./...)

# Prints each package's result and each slow test, and all of the output on a failure. A skip is a failure.
define go_test
go test -count=1 -vet=off -parallel 8 -v $(1) 2>&1 | awk ' \
	!/^ *(=== |--- PASS)/ { held = held $$0 "\n" } \
	/^--- PASS.* \([0-9][0-9]+\./ { print "    " $$3, $$4 } \
	/^ *--- SKIP/ { skipped = bad = 1 } \
	/^ *--- (FAIL|SKIP)/ { summary = summary $$0 "\n" } \
	/^\? |\[no tests to run\]$$/ { held = ""; next } \
	/^ok / { printf "%s", (bad ? held : $$0 "\n"); held = ""; bad = 0 } \
	/^FAIL\t/ { printf "%s", held; held = "" } \
	{ fflush() } \
	END { printf "%s%s", held, summary; exit skipped }'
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

.PHONY: test test-runs test-builds lint servers bench fuzz pin

# The tests spend much of their time waiting, and the builds use the CPU that they leave.
test:
	@$(MAKE) --no-print-directory -j2 test-runs test-builds
	@$(call say,All passed)

# -short cuts long random sequences, which the run with NEWEST has in full.
test-runs: servers
	@for module in $(MODULES); do \
		$(call say,Testing $$module with the race detector); \
		(cd $$module && $(call go_test,-race -short -skip '$(BUILD_TESTS)' $(TESTED))); \
	done
	@$(call say,Testing allocations and a million keys without the race detector)
	@$(call go_test,-run Alloc ./internal/...)
	@cd fiberv3 && BEHAVIOUR=-run=Alloc $(call go_test,-run TestBehaviour .)
	@cd e2e && $(call go_test,-run ManyKeys .)
	@mkdir -p $(dir $(TRIAL))
	@for module in . e2e; do ( \
		$(call say,Testing $$module with $(NEWEST)); \
		cd $$module && cp go.mod $(TRIAL).mod && cp go.sum $(TRIAL).sum && \
		go get -modfile=$(TRIAL).mod -t $(NEWEST) ./... && \
		$(call go_test,-modfile=$(TRIAL).mod -skip '$(NOT_ON_NEWEST)' $(TESTED)) \
	); done

test-builds: lint
	@$(call say,Checking that it installs and that it compiles for macOS and Windows)
	@cd e2e && nice $(call go_test,-run '$(BUILD_TESTS)' .)

# It needs gcc from servers.
lint: $(LINT) servers
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "gofmt: $$unformatted"; exit 1; }
	@for module in $(MODULES); do \
		$(call say,Building and linting $$module); \
		(cd $$module && nice go build -o /dev/null ./... && nice go vet ./... && GOGC=300 GOMEMLIMIT=3GiB nice $(LINT) run ./...); \
	done

servers:
	@$(call say,Installing any servers that are missing)
	@$(call install,redis-server:redis-server nginx:nginx-light chromium:chromium gcc:build-essential git:git \
		$(POSTGRES) pgbouncer:pgbouncer mariadb-install-db:mariadb-server memcached:memcached)

$(LINT):
	@$(call say,Building the linter. This happens once)
	@CGO_ENABLED=0 GOBIN=$(dir $@) nice go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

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
