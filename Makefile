# Every target sets up .venv first, from the versions pinned in constraints.txt.
MODEL ?= smol
PYTHON ?= $(shell for python in python3 python3.11 python3.12 python3.13 python3.14; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
READY := .venv/ready

.PHONY: run demo test lint bench

run: $(READY)
	$(BIN)/steertui --model $(MODEL)

demo: $(READY)
	$(BIN)/steertui replay demo

test: $(READY)
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks --model $(MODEL)

$(READY): pyproject.toml constraints.txt
	@test -n "$(PYTHON)" || { echo "steertui needs Python 3.11 or newer. Name one with: make PYTHON=/path/to/python"; exit 2; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
