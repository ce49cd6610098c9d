# Every target sets up .venv first, from the versions pinned in constraints.txt. Only test, monkey, lint and bench add
# the development tools.
MODEL ?= smol
LAYERS ?= all
# The pinned torch and numba both have wheels for these versions, in the usual build with a GIL.
VERSIONS := 3.13 3.12 3.11 3.14
SUITS := import ensurepip, sys, sysconfig; \
	sys.exit("%d.%d" % sys.version_info[:2] not in "$(VERSIONS)".split() or sysconfig.get_config_var("Py_GIL_DISABLED") or 0)
PYTHON ?= $(shell for python in python3 $(VERSIONS:%=python%); do $$python -c '$(SUITS)' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --constraint constraints.txt --editable
READY := .venv/ready
DEVELOP := .venv/ready-to-develop

.PHONY: run demo test monkey lint bench quality styles english_only golden_gate code_ecosystems told_to_lie \
	sycophancy actadd peers

run: $(READY)
	$(BIN)/steertui --model $(MODEL)

demo: $(READY)
	$(BIN)/steertui replay demo

test: $(DEVELOP)
	$(BIN)/pytest

monkey: $(DEVELOP)
	STEPS=10000 $(BIN)/pytest -s tests/ui/test_monkey.py

lint: $(DEVELOP)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(DEVELOP)
	$(BIN)/python -m benchmarks --model $(MODEL)

quality: $(READY)
	$(BIN)/python -m benchmarks.quality --model "$(MODEL)" $(FLAGS)

# What the benchmarks compare with, each in an environment of its own. llama.cpp is compiled for this processor.
peers:
	for peer in llama repeng saelens; do $(PYTHON) -m venv .peers/$$peer; done
	CMAKE_ARGS=-DGGML_NATIVE=ON .peers/llama/bin/pip install --no-binary llama-cpp-python llama-cpp-python gguf
	.peers/repeng/bin/pip install $$(grep -E '^(torch|transformers)==' constraints.txt) repeng accelerate
	.peers/saelens/bin/pip install $$(grep '^torch==' constraints.txt) sae-lens

# Each goal of an experiment is tuned, then confirmed. A missed goal (status 1) is a result, so the rest still run.
styles english_only golden_gate: $(READY)
	@for goal in experiments/$@/*.yaml; do \
		report="experiments/$@/results/$$(basename "$(MODEL)")-$$(basename $$goal .yaml)"; \
		$(BIN)/steertui tune $$goal --model "$(MODEL)" $(FLAGS) || exit; \
		$(BIN)/steertui confirm $$goal --model "$(MODEL)" --report "$$report" $(FLAGS) || test $$? = 1 || exit; \
	done

code_ecosystems: $(READY)
	$(BIN)/python -m experiments.code_ecosystems --model "$(MODEL)" $(FLAGS)

told_to_lie: $(READY)
	$(BIN)/python -m experiments.told_to_lie --model "$(MODEL)" $(FLAGS) \
		--report "experiments/$@/results/$$(basename "$(MODEL)")"

sycophancy: $(READY)
	$(BIN)/steertui directions build --model "$(MODEL)" --concept experiments/$@/train.json --name $@ \
		--tokens first_different --skip-calibration $(FLAGS)
	$(BIN)/steertui sweep $@ --model "$(MODEL)" --data experiments/$@/test.json --layers $(LAYERS) --strengths=-2,-1,0,1,2 \
		--out "experiments/$@/results/$$(basename "$(MODEL)").csv" $(FLAGS)

actadd: $(READY)
	$(BIN)/python -m experiments.actadd

$(BIN)/pip:
	@"$(PYTHON)" -c '$(SUITS)' 2>/dev/null || { echo "steertui needs a Python of one of these versions, with its venv module: \
	$(sort $(VERSIONS)). Install one, or name it with: make PYTHON=/path/to/python"; exit 2; }
	"$(PYTHON)" -m venv .venv

$(READY): pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

# This compiles llama.cpp, without its library for images.
$(DEVELOP): $(READY)
	CMAKE_ARGS="-DLLAVA_BUILD=OFF $$CMAKE_ARGS" $(INSTALL) '.[dev,llama]'
	touch $@
