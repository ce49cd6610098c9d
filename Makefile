# Every target sets up .venv first, from the versions pinned in constraints.txt.
MODEL ?= smol
PYTHON ?= $(shell for python in python3 python3.11 python3.12 python3.13 python3.14; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
READY := .venv/ready

.PHONY: run demo test lint bench styles english_only golden_gate code_ecosystems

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

# Each goal of an experiment is tuned, then confirmed. A missed goal (status 1) is a result, so the rest still run.
styles english_only golden_gate: $(READY)
	@for goal in experiments/$@/*.yaml; do \
		report="experiments/$@/results/$$(basename "$(MODEL)")-$$(basename $$goal .yaml)"; \
		$(BIN)/steertui tune $$goal --model "$(MODEL)" $(FLAGS) || exit; \
		$(BIN)/steertui confirm $$goal --model "$(MODEL)" --report "$$report" $(FLAGS) || test $$? = 1 || exit; \
	done

code_ecosystems: $(READY)
	$(BIN)/python -m experiments.code_ecosystems --model "$(MODEL)" $(FLAGS)

$(READY): pyproject.toml constraints.txt
	@test -n "$(PYTHON)" || { echo "steertui needs Python 3.11 or newer. Name one with: make PYTHON=/path/to/python"; exit 2; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
