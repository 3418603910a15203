# Every target sets up what it needs. `make run ARGS="run.yaml train.epochs=3"` passes arguments on.
PYTHON ?= python3
DATA ?= data
BIN := .venv/bin
EXTRAS := audio joblib mlflow pretrained serve submitit tensorboard

.PHONY: run test types pytest slow lowest bench install

run: .venv/.runnable
	@$(BIN)/stackfit train $(ARGS)

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	@$(MAKE) --no-print-directory --jobs=2 types pytest

types:
	$(BIN)/mypy

# Each worker and subprocess would otherwise compile the tests and whatever has changed since `install`.
pytest slow lowest: export PYTHONDONTWRITEBYTECODE :=

# The workers fill the cores, and polars handles tiny tables faster on one thread. `slow` and `lowest` leave it all.
pytest:
	POLARS_MAX_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal -m "not slow" $(ARGS)

slow: install
	$(BIN)/pytest -q -n auto -m slow $(ARGS)

lowest: .venv-lowest/.installed
	.venv-lowest/bin/pytest -q -n auto $(ARGS)

bench: install .venv-keras/.installed .venv-peers/.installed .venv-autogluon/.installed
	$(BIN)/python -m benchmarks --data "$(DATA)" $(ARGS)

install: .venv/.installed

.venv/.runnable: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

# pip compiles on one core, and also the packages' own tests. A few files are for newer Pythons, and fail.
.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	$(BIN)/python -m compileall -qq -j0 -x '/tests/|/transformers/models/' .venv/lib || true
	$(BIN)/python -m compileall -q layers stackfit trainer
	@touch .venv/.runnable $@

# The oldest releases that pyproject.toml allows users to have, with today's test tools.
.venv-lowest/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-lowest
	.venv-lowest/bin/pip install --quiet uv
	.venv-lowest/bin/uv pip compile --quiet --python .venv-lowest --resolution lowest-direct --no-deps \
		$(addprefix --extra ,$(EXTRAS)) pyproject.toml > .venv-lowest/lowest.txt
	.venv-lowest/bin/uv pip install --quiet --python .venv-lowest --compile-bytecode \
		--constraint .venv-lowest/lowest.txt --editable ".[dev]"
	@touch $@

.venv-keras/.installed: benchmarks/keras-requirements.txt
	$(PYTHON) -m venv .venv-keras
	.venv-keras/bin/pip install --quiet --requirement $<
	@touch $@

.venv-peers/.installed: benchmarks/peer-requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	@touch $@

.venv-autogluon/.installed: benchmarks/autogluon-requirements.txt
	$(PYTHON) -m venv .venv-autogluon
	.venv-autogluon/bin/pip install --quiet --requirement $<
	@touch $@
