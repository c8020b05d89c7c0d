# Each target does its own set-up, into .venv and from constraints.txt. Only Python is needed.

PYTHON ?= python3
CHAOS ?= long
BIN := .venv/bin
READY := .venv/ready
IN_PARALLEL := --numprocesses logical --maxprocesses 4 --dist loadfile

.PHONY: demo test test-slow lint chaos bench

demo: $(READY)
	$(BIN)/stream-recs demo

test: $(READY)
	$(BIN)/pytest $(IN_PARALLEL) -k 'not test_chaos_' -m 'not slow'

test-slow: $(READY)
	$(BIN)/pytest $(IN_PARALLEL) -k 'not test_chaos_' -m slow

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

chaos: $(READY)
	CHAOS=$(CHAOS) REQUIRE_SERVERS=1 $(BIN)/pytest tests/kafka -k test_chaos_

bench: $(READY)
	$(BIN)/python -m bench $(LOGS)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "Python 3.14 or later is needed: try make PYTHON=python3.14")'
	@$(PYTHON) -c 'import sys; sys.exit(sys.platform == "win32" and "Windows is not supported: use WSL 2")'
	@$(PYTHON) -c 'import platform as p, sys; sys.exit((sys.platform, p.machine()) == ("darwin", "x86_64") and "numba has no build for an Intel Mac, or for Python under Rosetta: use Docker, or an arm64 Python")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	touch $@
