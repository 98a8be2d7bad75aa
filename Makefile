# Heavy dependencies live in nested modules, so that users do not inherit them.
MODULES := $(dir $(shell find . -name go.mod -not -path './.*'))

BIN           := $(CURDIR)/.bin
LINT_VERSION  := v2.15.0
GOLANGCI_LINT := $(BIN)/golangci-lint-$(LINT_VERSION)
EXP_VERSION   := v0.0.0-20261121134650-e1094eeca1b5
APIDIFF       := $(BIN)/apidiff-$(EXP_VERSION)

in_each_module = @set -e; for dir in $(MODULES); do echo "== $$dir"; (cd $$dir && $(1)); done

.PHONY: quick test vet lint tidy apicheck apibaseline soak bench figures sizingbench run

# The root module, without the race detector, the stress tests, or those that start a program.
quick:
	go test -short -skip Stress ./...

# Only SLOW_TESTS=1, which .ci/run sets, runs the tests that call testproc.Slow, and those
# of the modules that take a minute to compile.
ifndef SLOW_TESTS
test: MODULES := $(filter-out ./test/recipes/ ./examples/webhooks/,$(MODULES))
endif
test:
	$(call in_each_module,go test -race ./...)

vet:
	$(call in_each_module,go vet ./...)

lint: $(GOLANGCI_LINT)
	$(call in_each_module,$(GOLANGCI_LINT) run --allow-parallel-runners --config $(CURDIR)/.golangci.yml ./...)

$(GOLANGCI_LINT):
	GOBIN=$(BIN) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv $(BIN)/golangci-lint $@

tidy:
	$(call in_each_module,go mod tidy)

# The baseline is the API as last recorded, in apidiff's export data.
BASELINE := .ci/api.baseline
api_diff = $(APIDIFF) -m $(1) $(BASELINE) $$(go list -m) 2>$(BIN)/apidiff.log || { cat $(BIN)/apidiff.log >&2; exit 1; }

# apidiff exits with 0 whatever it finds, so any output is a failure.
apicheck: $(APIDIFF)
	@changes=$$($(call api_diff)) && { test -z "$$changes" || \
		{ echo "$$changes"; echo "The API differs from the baseline. Record it with make apibaseline."; exit 1; }; }

apibaseline: $(APIDIFF)
	@echo "Each break needs its upgrade step in CHANGELOG.md:"; $(call api_diff,-incompatible)
	GOFLAGS=-trimpath $(APIDIFF) -m -w $(BASELINE) $$(go list -m)

$(APIDIFF):
	GOBIN=$(BIN) go install golang.org/x/exp/cmd/apidiff@$(EXP_VERSION)
	mv $(BIN)/apidiff $@

# The randomized tests, with new seeds, for SOAK each.
SOAK ?= 1m
soak:
	go test -race -timeout 0 -run 'Model|Stress' ./executor -soak $(SOAK)
	go test -race -timeout 0 -run Stress ./poolfx -soak $(SOAK)
	go test -v -timeout 0 -run Targets ./executor -soak $(SOAK)

bench:
	go run -C test ./bench

# Rewrites the tables in README.md and docs/performance.md.
RELEASE := a0bf9fc
figures:
	mkdir -p $(BIN)/$(RELEASE) && git archive $(RELEASE) | tar -x -C $(BIN)/$(RELEASE)
	go build -C $(BIN)/$(RELEASE)/test -o $(BIN)/bench-$(RELEASE) ./bench
	go run -C test ./bench -runs 3 -release $(BIN)/bench-$(RELEASE) -publish ..

# Rewrites the table in docs/sizing.md, and its chart. Needs PostgreSQL.
sizingbench:
	go run -C test ./sizingbench -docs ../docs

run:
	go run ./examples/consumer
