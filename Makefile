# Heavy dependencies live in nested modules, so that users do not inherit them.
MODULES := $(dir $(shell find . -name go.mod -not -path './.*'))

BIN           := $(CURDIR)/.bin
LINT_VERSION  := v2.15.0
GOLANGCI_LINT := $(BIN)/golangci-lint-$(LINT_VERSION)

in_each_module = @set -e; for dir in $(MODULES); do echo "== $$dir"; (cd $$dir && $(1)); done

.PHONY: test vet lint soak bench run

test:
	$(call in_each_module,go test -race ./...)

vet:
	$(call in_each_module,go vet ./...)

lint: $(GOLANGCI_LINT)
	$(call in_each_module,$(GOLANGCI_LINT) run --allow-parallel-runners --config $(CURDIR)/.golangci.yml ./...)

$(GOLANGCI_LINT):
	GOBIN=$(BIN) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv $(BIN)/golangci-lint $@

# The randomized tests, with new seeds, for SOAK each.
SOAK ?= 1m
soak:
	go test -race -timeout 0 -run 'Model|Stress' ./executor -soak $(SOAK)

bench:
	go run -C executor/bench .

run:
	go run ./examples/consumer
