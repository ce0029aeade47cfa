PYTHON ?= python3
BIN := .venv/bin
SOURCES := ise_dspy tests benchmarks

.PHONY: install demo test lint bench docs

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[local,cluster,dev]"
	touch $@

demo: install
	PATH="$(CURDIR)/$(BIN):$$PATH" sh docs/demo.sh

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadgroup $(ARGS)

lint: install
	$(BIN)/ruff check $(SOURCES)
	$(BIN)/ruff format --check $(SOURCES)
	$(BIN)/mypy

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

docs: install
	$(BIN)/python -m tests.cli_reference > docs/cli.md
