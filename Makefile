# Every target sets up what it needs. `make run ARGS="run.yaml train.epochs=3"` passes arguments on.
PYTHON ?= python3
DATA ?= data
BIN := .venv/bin

.PHONY: run test bench install

run: install
	@$(BIN)/stackfit train $(ARGS)

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest -q -n auto $(ARGS)

bench: install .venv-keras/.installed
	$(BIN)/python -m benchmarks --data "$(DATA)" $(ARGS)

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	$(BIN)/python -m compileall -q layers trainer
	@touch $@

.venv-keras/.installed: benchmarks/keras-requirements.txt
	$(PYTHON) -m venv .venv-keras
	.venv-keras/bin/pip install --quiet --requirement $<
	@touch $@
