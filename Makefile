PYTHON ?= python3
CHATS ?= 200
VENV ?= .venv
CONSTRAINTS ?= constraints.txt
NEWEST := 3.15
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c $(CONSTRAINTS)

.PHONY: bench demo docs drill lint test test-all test-lowest test-newest test-real

demo: $(VENV)/.demo
	$(BIN)/python examples/refund_desk.py

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q

test-all: test
	$(BIN)/python -m pytest -q -m service

# test-all with the lowest version of each dependency that pyproject.toml allows.
test-lowest:
	$(MAKE) test-all VENV=.venv-lowest CONSTRAINTS=constraints-lowest.txt

# test-all on the newest Python, from conda-forge. To use your own: make test-all PYTHON=... VENV=...
test-newest: .python-$(NEWEST)/bin/python
	$(MAKE) test-all VENV=.venv-$(NEWEST) PYTHON=$(CURDIR)/$<

.python-$(NEWEST)/bin/python:
	micromamba create --quiet --yes -p $(CURDIR)/.python-$(NEWEST) -c conda-forge python=$(NEWEST)

# The refund desk, beside openai-agents, and the airline desk, on a small real model in .real.
test-real: $(VENV)/.dev .venv-bench/.installed
	PYTHON=$(PYTHON) tests/real/fetch.sh .real
	$(BIN)/python tests/real/serve.py .real sh -ec '\
		$(BIN)/python -m pytest -q -s tests/agents/models/test_real_server.py tests/real; \
		.venv-bench/bin/python tests/real/peer_desk.py'

# Chats on three Temporal workers, with faults. ARGS=--no-faults measures speed alone.
drill: $(VENV)/.dev
	PYTHONPATH=examples:tests:tests/processes $(BIN)/python tests/drill/fleet_drill.py $(CHATS) $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# The manual as a site, in site/. A broken link fails it, and so does a docstring that names a wrong
# argument, of which the strict build only warns.
docs: $(VENV)/.docs
	PATH="$(abspath $(BIN)):$$PATH" zensical build --clean --strict > $(VENV)/docs.log 2>&1; \
		status=$$?; cat $(VENV)/docs.log; \
		[ $$status = 0 ] && ! grep -Eq '^(griffe|mkdocstrings)' $(VENV)/docs.log

# make bench ARGS="turn imports" runs some rows, ARGS=--quick only tries them, and ARGS=--write
# updates docs/performance.md.
bench: .venv-bench/.installed
	.venv-bench/bin/python benchmarks/run.py $(ARGS)

.venv-bench/.installed: pyproject.toml benchmarks/requirements.txt benchmarks/constraints.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet --disable-pip-version-check \
		-c benchmarks/constraints.txt -r benchmarks/requirements.txt -e .
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or newer is needed: make PYTHON=/path/to/python3.11"; exit 1; }
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.demo: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

$(VENV)/.dev: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	@touch $@ $(VENV)/.demo

$(VENV)/.docs: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	$(INSTALL) -e '.[docs]'
	@touch $@
