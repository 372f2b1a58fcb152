# Every target installs what it lacks. `make help` lists them; ARGS='...' goes to the program that a target runs.
SHELL := /bin/bash
export PATH := $(CURDIR)/.tools/bin:$(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(PATH)

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
MYELIN := $(TARGET)/release/myelin
VENV := .tools/venv/bin
PYTEST := MYELIN_BIN_DIR="$(or $(MYELIN_BIN_DIR),$(TARGET)/debug)" $(VENV)/pytest
# Debug builds always select the same packages and targets, so that the dependencies are compiled once.
EVERYTHING := --workspace --all-targets --locked
FUZZ_SECONDS ?= 60
# How many tests run at once. tests/conftest.py works out `auto` from the cores, and 0 is serial.
WORKERS ?= auto
# The cross-section that `make check` runs. Keep it to about 25 s on two cores, with no browser.
CORE := tests/infra/test_layout.py $(patsubst %,tests/suite/test_%.py, \
	stream jobs_chat sessions messages idempotency isolation providers tools client_tools cli manual)

.NOTPARALLEL:
.PHONY: help run run-local-model localstack deploy dist sandbox-image openapi format lint check test test-axonx \
	test-arm64 test-crash test-image test-install test-largest test-ministack test-real-model simulate fuzz bench \
	debug release release-functions rust python sandbox localstack-python

help: ## List the targets
	@awk -F':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' Makefile

run: release sandbox ## Serve Myelin on this machine
	@"$(MYELIN)" serve $(ARGS)

run-local-model: release sandbox python ## Serve it on an open model under llama.cpp (MODEL=repository or file.gguf)
	@PYTHONPATH=scripts $(VENV)/python -m local_model --myelin "$(MYELIN)" $(if $(MODEL),--model "$(MODEL)") $(ARGS)

localstack: debug sandbox localstack-python ## Serve the Lambda functions on LocalStack, without Docker
	MYELIN_BIN_DIR="$(or $(MYELIN_BIN_DIR),$(TARGET)/debug)" .tools/localstack/bin/python infra/localstack/run.py $(ARGS)

deploy: rust ## Deploy the stack to AWS (ARGS=--check changes nothing)
	scripts/deploy.sh $(ARGS)

dist: release ## Pack a release archive into dist/
	@scripts/dist.sh "$(MYELIN)"

sandbox-image: ## Build the sandbox's Docker image, which macOS uses
	docker build --tag myelin-sandbox --file infra/guest/Dockerfile .

openapi: debug python ## Regenerate docs/openapi.json from the code, and the clients from that
	@scripts/install.sh npm-tools
	"$(TARGET)/debug/myelin" openapi >"$(TARGET)/openapi.json"
	mv "$(TARGET)/openapi.json" docs/openapi.json
	$(VENV)/python clients/generate.py

format: rust python ## Format Rust and Python
	cargo fmt --all
	$(VENV)/ruff format

lint: rust python ## Run every linter
	@scripts/install.sh rust-linters npm-tools
	cargo fmt --all --check
	$(VENV)/ruff check
	$(VENV)/ruff format --check
	$(VENV)/mypy
	npm run --silent lint
	$(VENV)/python clients/generate.py --check
	scripts/lint-template.sh
	cargo machete
	cargo fetch --locked
	cargo deny --offline --locked check --hide-inclusion-graph bans licenses sources
	cargo clippy $(EVERYTHING) -- -D warnings

check: debug sandbox python ## The quick loop: rustfmt, clippy, the Rust tests and the core of the suite
	@scripts/install.sh rustfmt-and-clippy jq
	cargo fmt --all --check
	cargo clippy $(EVERYTHING) -- -D warnings
	MYELIN_SIM_TURNS=50 cargo test --workspace --locked
	$(PYTEST) --env serve -n $(WORKERS) $(CORE) $(ARGS)

test: lint debug sandbox localstack-python ## Lint, then run the Rust tests and the suite on `myelin serve` and LocalStack
	@scripts/install.sh chromium jq package-managers
	cargo test --workspace --locked
	$(PYTEST) --env serve -n $(WORKERS)
	$(PYTEST) --env localstack -n $(WORKERS)

test-arm64: debug sandbox python localstack-python ## Complete a turn on the arm64 zips under qemu (BUILT=folder compiles nothing)
	@scripts/install.sh qemu
	@scripts/venv.sh deploy infra/requirements.txt
	$(if $(BUILT),,PATH="$(CURDIR)/.tools/deploy/bin:$$PATH" PYTHONPATH=scripts python3 -m deploy.build)
	MYELIN_ARM64_DIR="$(or $(BUILT),target/lambda)" $(PYTEST) tests/arm64/test_zips.py $(ARGS)

test-axonx: debug sandbox python ## Run AxonX's own clients against the Jobs API
	$(PYTEST) tests/axonx $(ARGS)

test-crash: debug sandbox python localstack-python ## Kill workers 50 times in each environment
	MYELIN_KILLS=50 $(PYTEST) tests/suite/test_kills.py --env serve $(ARGS)
	MYELIN_KILLS=50 $(PYTEST) tests/suite/test_kills.py --env localstack $(ARGS)

test-image: debug sandbox python ## Resolve the sandbox image's packages for arm64, and run its Dockerfile in a chroot
	@scripts/install.sh mmdebstrap
	$(PYTEST) tests/arm64/test_image.py $(ARGS)

test-install: release sandbox python ## Install from git and from the archive, and use each in an empty folder
	@scripts/install.sh npm-tools
	MYELIN_BIN_DIR="$(TARGET)/release" $(VENV)/pytest tests/install $(ARGS)

test-largest: release-functions sandbox python localstack-python ## Hold the largest requests and turns to their functions' memory and time
	MYELIN_BIN_DIR="$(TARGET)/release" $(VENV)/pytest tests/largest --env localstack $(ARGS)

test-ministack: debug python ## Create and update a stack with SAM on MiniStack, and complete a turn on each
	$(PYTEST) tests/ministack $(ARGS)

test-real-model: debug sandbox python ## Talk to a real model under llama.cpp, in each wire format
	$(PYTEST) tests/real_model $(ARGS)

simulate: rust ## Simulate 10,000 turns under injected faults
	MYELIN_SIM_TURNS=10000 cargo test --release --workspace --locked --test store simulation -- --nocapture

# Sanitizers need a nightly compiler, and the workspace forbids unsafe code.
fuzz: rust ## Fuzz each parser for FUZZ_SECONDS
	@scripts/install.sh fuzzer
	set -e; targets=$$(cargo fuzz list --fuzz-dir tests/fuzz); for target in $$targets; do \
		cargo fuzz run --fuzz-dir tests/fuzz --sanitizer none $$target -- -max_total_time=$(FUZZ_SECONDS); \
	done

bench: release-functions sandbox ## Measure speed, growth and the AWS bill (ARGS=--help)
	@scripts/venv.sh bench tests/bench/requirements.txt
	@MYELIN_BIN_DIR="$(TARGET)/release" PYTHONPATH=tests .tools/bench/bin/python -m bench $(ARGS)

debug: rust
	cargo build $(EVERYTHING)

release: rust
	cargo build --release --locked --package myelin

release-functions: rust
	cargo build --release --locked --workspace

rust sandbox:
	@scripts/install.sh $@

python:
	@scripts/venv.sh venv tests/requirements.txt

localstack-python:
	@scripts/venv.sh localstack infra/localstack/requirements.txt
