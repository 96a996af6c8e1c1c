# Each target sets up .venv with what it needs.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
PARALLEL := -n auto --maxprocesses 8 --dist worksteal
NO_HANG := -o faulthandler_timeout=300 -o faulthandler_exit_on_timeout=true

# Packages are installed uncompiled, which is quick, so Python must be free to cache what it does import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: verdicts test test-oldest coverage lint report docs

verdicts: .venv/has-harness
	$(BIN)/pytest prereg/ $(ARGS)

test: .venv/has-dev
	$(BIN)/python -m compileall -q src
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PARALLEL) $(NO_HANG) $(ARGS)

test-oldest: .venv/has-dev
	$(BIN)/python .ci/oldest-check $(if $(QUICK),--quick) $(PARALLEL) $(ARGS)

# Measuring can disturb a test that stops a process, so the report comes even if one fails.
coverage: .venv/has-dev
	rm -rf build/coverage
	-OMP_NUM_THREADS=1 $(BIN)/coverage run -m pytest $(PARALLEL) $(ARGS)
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report --skip-covered --show-missing

lint: .venv/has-dev
	$(BIN)/ruff check . .ci/*-check
	$(BIN)/ruff format --check . .ci/*-check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

report: .venv/has-report
	$(BIN)/prereg report --out report

docs: .venv/has-docs
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet --doctree-dir build/doctrees docs build/site

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-harness: pyproject.toml | $(BIN)/python
	$(INSTALL) -e .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(INSTALL) -e '.[$*]'
	touch $@
