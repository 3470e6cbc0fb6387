# docs/building.md describes each target.

PREFIX  ?= $(HOME)/.local
PLUGINS ?= $(DESTDIR)$(PREFIX)/lib/forage
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)

CACHE  := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/forage
NATIVE := third_party/build/libtokenizers.a third_party/build/pjrt_c_api.h
STAMP   = -X main.version=$(VERSION)

NOT_PURE := forage/(internal/device|tokenize|kernels|model[] :]|train/run/(local|demo))
# These go through much data, which takes minutes under the race detector. make acceptance races them too.
SLOW_TO_RACE := TestLimits|TestPublicFiles|TestPruningChangesNoResult|TestSearchMatchesTheFormula|TestSearchAllocates.*|Test.*PDF.*|TestFaultsNameTheFileAndTheCause

export CGO_ENABLED := 1

# $(call need,PROGRAM,WHAT TO INSTALL)
need = command -v $(1) >/dev/null || { echo "$(1) is missing: install $(2)." >&2; exit 1; }

.DELETE_ON_ERROR:
.PHONY: bin/forage native toolchain demo test race generate install cuda-plugins dist cuda-compile gpu-check bench-peers bench-search bench-methods bench-claims \
	clients-python acceptance lint lint-go lint-python lint-tools clean

# Go knows best what is out of date, so this always runs.
bin/forage: native
	go build -ldflags '$(STAMP)' -o $@ ./cmd/forage

demo: bin/forage
	bin/forage demo

# Most of the tests' time goes to XLA's compiling, which these flags cut to a third. The demo clears them, and the main parity
# tests run again without them, so that the code that users get is tested too.
QUICK_XLA := --xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false

test: native
	XLA_FLAGS='$(QUICK_XLA)' go test -timeout 30m ./...
	go test -run 'TestLogProbsMatchTransformers|TestGradientsMatchPyTorch|OtherSetOfKernels/portable/(log-probabilities|gradients)' ./model

# The packages that reach no cgo. The others take too long under the race detector, and are left to make acceptance.
race: native
	go test -race -short -skip '^($(SLOW_TO_RACE))$$' \
		$$(go list -f '{{.ImportPath}}: {{.Deps}} {{.TestImports}} {{.XTestImports}}' ./... | grep -vE '$(NOT_PURE)' | cut -d : -f 1)

generate: native
	FORAGE_GENERATE=1 go test -count=1 -run 'Generated|Promises' ./train/recipe ./cmd/forage

clean:
	rm -rf bin dist third_party/build

# Native parts

native: toolchain $(NATIVE)

toolchain:
	@$(call need,go,Go 1.26 or newer from https://go.dev/dl)
	@$(call need,$(firstword $(CC)),a C compiler (on Debian: apt install build-essential))
	@$(call need,$(firstword $(CXX)),a C++ compiler (on Debian: apt install build-essential))

third_party/build/libtokenizers.a: third_party/tokenizers/Cargo.toml third_party/tokenizers/Cargo.lock $(wildcard tokenize/native/*.rs) | toolchain
	third_party/tokenizers/build.sh '$(CACHE)' $@

third_party/build/pjrt_c_api.h: go.mod | toolchain
	go mod download github.com/gomlx/go-xla
	install -D -m 644 "$$(go list -m -f '{{.Dir}}' github.com/gomlx/go-xla)/pjrt/pjrt_c_api.h" $@

# Installing and shipping

install: bin/forage
	install -D bin/forage '$(DESTDIR)$(PREFIX)/bin/forage'

cuda-plugins: bin/forage
	bin/forage doctor --device cuda --install '$(PLUGINS)'

dist: bin/forage
	rm -rf dist/forage
	install -D -s bin/forage dist/forage/bin/forage
	bin/forage doctor --device cpu --install dist/forage/lib/forage
	third_party/licenses.sh dist/forage/third_party
	cp -R LICENSE README.md docs examples dist/forage
	tar -C dist --owner=0 --group=0 -czf dist/forage-$$(go env GOOS)-$$(go env GOARCH).tar.gz forage
	rm -rf dist/forage

# Benchmarks

# $(call python_with,REQUIREMENTS) names an interpreter in the cache that has them.
python_with   = $(CACHE)/python-$(shell cksum <$(1) | cut -d ' ' -f 1)/bin/python
CUDNN_REQUIREMENTS := internal/device/askcudnn/requirements.txt
REQUIREMENTS := bench/peers/requirements.txt bench/peers/search-requirements.txt cmd/forage/testdata/clients/requirements.txt \
	$(CUDNN_REQUIREMENTS)

define python_rule
$(call python_with,$(1)):
	@$$(call need,python3,Python 3.11 or newer (on Debian: apt install python3-venv))
	python3 -m venv --clear $$(@:/bin/python=)
	$$@ -m pip install --quiet --disable-pip-version-check -r $(1) || { rm $$@; exit 1; }
endef
$(foreach file,$(REQUIREMENTS),$(eval $(call python_rule,$(file))))

bench-peers: native $(or $(PEERS_PYTHON),$(call python_with,bench/peers/requirements.txt))
	@go run ./bench/compare -python $(lastword $^) $(ARGS)

bench-search: native $(or $(PEERS_PYTHON),$(call python_with,bench/peers/search-requirements.txt))
	@go run ./bench/search -python $(lastword $^) $(ARGS)

bench-methods: bin/forage
	@go run ./bench/methods $(ARGS)

bench-claims: bin/forage
	@go run ./bench/claims $(ARGS)

# Tests with other people's programs, and long ones

clients-python: $(call python_with,cmd/forage/testdata/clients/requirements.txt)
	@echo $<

acceptance: native
	FORAGE_TEST_ACCEPTANCE=1 go test -v -count=1 -timeout 90m -run 'EveryDemoLearns|DemoLearns(With|By)|FromATeacher|LearnsWithALag|KillsLoseNothing' ./cmd/forage ./train/run/local
	go test -race -short -count=1 -timeout 60m ./...

# GPU checks

cuda-compile: bin/forage $(call python_with,$(CUDNN_REQUIREMENTS))
	FORAGE_TEST_CUDA_COMPILE=$(abspath $<) FORAGE_TEST_CUDNN_PYTHON=$(lastword $^) go test -v -count=1 -timeout 40m -parallel 3 -run WithoutACard $(ARGS) ./model
	FORAGE_TEST_CUDA_COMPILE=1 go test -count=1 ./internal/device/crosscompile

BUNDLE     := dist/forage-gpu-check
BUNDLE_MIB := 45

# The .tar.gz has the three short commands, and needs no xz. The .tar.xz adds the model's tests and the peers' benchmarks.
# Tests take go.mod for the repository's root, and then skip what needs data from beside it.
# One xz thread lets the binaries share a dictionary.
gpu-check: native
	rm -rf $(BUNDLE) $(BUNDLE).tar.gz $(BUNDLE).tar.xz
	install -D bench/gpu-check.sh $(BUNDLE)/run
	go build -ldflags '-s -w $(STAMP)' -o $(BUNDLE)/forage ./cmd/forage
	go build -ldflags '-s -w' -o $(BUNDLE)/check ./model/internal/gpucheck
	tar -C dist --owner=0 --group=0 -I 'gzip -9' -cf $(BUNDLE).tar.gz $(notdir $(BUNDLE))
	go test -c -ldflags '-s -w' -o $(BUNDLE)/model/model.test ./model
	go build -ldflags '-s -w' -o $(BUNDLE)/bench/compare ./bench/compare
	cp bench/peers/*.py $(BUNDLE)/bench
	cp -R model/testdata $(BUNDLE)/model
	cp go.mod $(BUNDLE)
	tar -C dist --owner=0 --group=0 -I 'xz -9 -T1' -cf $(BUNDLE).tar.xz $(notdir $(BUNDLE))
	rm -rf $(BUNDLE)
	@for bundle in $(BUNDLE).tar.gz $(BUNDLE).tar.xz; do size=$$(wc -c <$$bundle); echo "$$bundle: $$size bytes"; \
		[ $$size -lt $$(($(BUNDLE_MIB) << 20)) ] || { echo "It must be under $(BUNDLE_MIB) MiB." >&2; exit 1; }; done

# Linters, installed into the cache on first use

GOLANGCI_VERSION := v2.15.0
RUFF_VERSION     := 0.17.8
MYPY_VERSION     := 2.5.0

GOLANGCI     := $(CACHE)/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
VENV         := $(CACHE)/ruff-$(RUFF_VERSION)-mypy-$(MYPY_VERSION)
PYTHON_FILES  = $(shell git ls-files --cached --others --exclude-standard '*.py')

lint: lint-go lint-python

lint-go: native $(GOLANGCI)
	@files=$$(gofmt -l .) && [ -z "$$files" ] || { echo "Run gofmt -w on:" $$files >&2; exit 1; }
	go vet ./...
	$(GOLANGCI) run

# mypy takes one script at a time, since it refuses two of the same name.
lint-python: $(VENV)/installed
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check $(PYTHON_FILES)
	echo $(PYTHON_FILES) | xargs -n 1 $(VENV)/bin/mypy

lint-tools: $(GOLANGCI) $(VENV)/installed

$(GOLANGCI): | toolchain
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

$(VENV)/installed:
	@$(call need,python3,Python 3.11 or newer (on Debian: apt install python3-venv))
	python3 -m venv --clear $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check ruff==$(RUFF_VERSION) mypy==$(MYPY_VERSION)
	touch $@
