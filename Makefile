PYTHON ?= python3
CHATS ?= 200
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: bench demo drill test test-all test-real lint

demo: .venv/.demo
	$(BIN)/python examples/refund_desk.py

test: .venv/.dev
	$(BIN)/python -m pytest -q

test-all: test
	$(BIN)/python -m pytest -q -m service

# The refund desk on a small real model, which is fetched into .real, beside openai-agents.
test-real: .venv/.dev .venv-bench/.installed
	PYTHON=$(PYTHON) tests/real/fetch.sh .real
	$(BIN)/python tests/real/serve.py .real sh -ec '\
		$(BIN)/python -m pytest -q -s tests/agents/models/test_real_server.py tests/real; \
		.venv-bench/bin/python tests/real/peer_desk.py'

# Chats on three Temporal workers, with faults. ARGS=--no-faults measures speed alone.
drill: .venv/.dev
	PYTHONPATH=examples:tests:tests/processes $(BIN)/python tests/drill/fleet_drill.py $(CHATS) $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# make bench ARGS="turn imports" runs some rows, and ARGS=--write updates docs/performance.md.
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
	$(PYTHON) -m venv .venv || { rm -f $@; exit 1; }

.venv/.demo: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	@touch $@ .venv/.demo
