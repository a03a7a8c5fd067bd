# Every target does its own set-up, in $(VENV). It takes Python 3.11 to 3.13 and nothing else.

VENV ?= .venv
PYTHON ?= $(shell for name in python3 python3.13 python3.12 python3.11 python; do \
	$$name -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null \
	&& echo $$name && break; done)
WORKERS ?= 2
# More arguments for the target's command, as in: make bench ARGS="--jobs read"
ARGS ?=

BIN := $(VENV)/bin
# uv links packages from a cache in the user's home, so only the first environment downloads them.
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable
# uv compiles no bytecode. If Python kept none either, each import of TensorFlow would take three
# times as long.
unexport PYTHONDONTWRITEBYTECODE
# An empty file records that an extra is installed.
installed = $(addprefix $(VENV)/.installed-,$(1))

# Programs and environments of other projects, which are large, serve every checkout.
CACHE ?= $(HOME)/.cache/tfxio-lite
BEAM_VERSION := $(shell sed -n 's/^apache-beam==//p' constraints.txt)
PRISM := $(CACHE)/prism-$(BEAM_VERSION)/prism
# A network namespace with nothing but loopback, for servers that listen on every interface.
ISOLATED := unshare --net --map-root-user sh -c 'ip link set lo up && exec "$$@"' isolated

.PHONY: help demo test test-promises test-slow test-versions test-runners test-clients lint format docs schemas bench install-all clean

help: ## List the targets.
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile | awk -F: '{printf "make %-14s %s\n", $$1, $$2}'

demo: $(VENV)/.installed ## Write a sample dataset, read it back and check it.
	$(BIN)/tfxio-lite demo $(ARGS)

test: $(call installed,test) ## Run the tests.
	$(BIN)/python -m pytest --numprocesses $(WORKERS) --dist loadfile $(ARGS)

test-promises: $(call installed,test) ## Run the slow tests that guard what the manual promises.
	$(BIN)/python -m pytest --numprocesses $(WORKERS) -m promise --timeout 900 $(ARGS)

test-slow: $(call installed,test) ## Run all the tests that take minutes or gigabytes.
	$(BIN)/python -m pytest -m slow --timeout 1800 $(ARGS)

test-versions: | $(BIN)/uv ## Test the oldest and newest dependencies, with and without extras.
	$(BIN)/python .ci/versions.py $(ARGS)

test-runners: $(call installed,test) $(PRISM) ## Run pipelines on Prism. Needs Linux and Go.
	TFXIO_LITE_TEST_PRISM=$(PRISM) $(ISOLATED) $(BIN)/python -m pytest tests/runners \
		--timeout 900 $(ARGS)

test-clients: | $(BIN)/uv ## Test with Transform, Data Validation and Spark. Needs Linux and Java.
	$(BIN)/uv venv --quiet --allow-existing --python 3.11 $(CACHE)/clients
	$(BIN)/uv pip install --quiet --exact --python $(CACHE)/clients --requirement pyproject.toml \
		--extra beam --requirement tests/clients/requirements.txt --constraint constraints.txt
	$(BIN)/uv venv --quiet --allow-existing --python 3.11 $(CACHE)/data-validation
	$(BIN)/uv pip sync --quiet --python $(CACHE)/data-validation tests/clients/data-validation.txt
	TFXIO_LITE_TEST_TFDV_PYTHON=$(CACHE)/data-validation/bin/python $(ISOLATED) \
		$(CACHE)/clients/bin/python -m pytest tests/clients \
		--numprocesses $(WORKERS) --dist loadfile --timeout 900 $(ARGS)

lint: $(call installed,all lint) ## Check style, types and layers.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(call installed,lint) ## Sort imports and format the code.
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .

docs: $(call installed,test docs) ## Build the site in build/site. Fails on a broken link or an unexplained argument.
	$(BIN)/python -m pytest --quiet tests/test_docstrings.py
	$(BIN)/python -m sphinx --quiet --fail-on-warning --fresh-env --write-all \
		--conf-dir docs/site --doctree-dir build/doctrees docs build/site $(ARGS)
	@echo "Open build/site/index.html"

schemas: $(VENV)/.installed ## Generate the JSON Schemas of stored documents from their models.
	$(BIN)/python schemas/generate.py

bench: $(call installed,peers) ## Measure speed beside tfx-bsl, TFRecord, TFDS and Hugging Face.
	$(BIN)/python -m benchmarks $(ARGS)

install-all: $(call installed,test lint frameworks peers) ## Add PyTorch, JAX and the peers, so that their tests run too.

clean: ## Remove the environment, the site and the benchmarks' files.
	rm -rf .venv .benchmarks build docs/api

$(PRISM):
	GOBIN=$(@D) go install github.com/apache/beam/sdks/v2/go/cmd/prism@v$(BEAM_VERSION)

$(BIN)/uv:
	$(or $(PYTHON),$(error Python 3.11 to 3.13 was not found. Run make PYTHON=/path/to/python)) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing tfxio-lite into $(VENV). The first time takes a few minutes."
	$(INSTALL) .
	@touch $@

$(VENV)/.installed-%: pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing tfxio-lite[$*] into $(VENV). The first time takes a few minutes."
	$(INSTALL) '.[$*]'
	@touch $@ $(VENV)/.installed

# Two installs must not write to one environment at once.
.NOTPARALLEL:
