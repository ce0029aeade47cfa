PYTHON ?= python3
BIN := .venv/bin
SOURCES := ise_dspy tests benchmarks

.PHONY: install demo test lint bench docs

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[local,cluster,serve,dev]"
	touch $@

demo: install
	PATH="$(CURDIR)/$(BIN):$$PATH" sh docs/demo.sh

# One thread a worker: two workers whose threads spin on the same cores are slower than one.
# The install compiles nothing, so bytecode must be kept, or each process that a test starts compiles every library anew.
# tests/conftest.py orders the files.
test: install
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: install
	$(BIN)/ruff check $(SOURCES)
	$(BIN)/ruff format --check $(SOURCES)
	$(BIN)/mypy

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

docs: install
	$(BIN)/python -m tests.cli_reference > docs/cli.md
