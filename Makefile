PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-pages test-real test-install test-lowest lint docs bench

# Each target installs only what it needs: .venv/.base is the package, and .venv/.with-NAME its extra NAME.
.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/.with-%: .venv/.base
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

setup: .venv/.with-dev

demo: .venv/.base
	$(BIN)/breakcurve demo -o out/example.html

test: .venv/.with-test
	$(BIN)/pytest -q -n auto --dist worksteal

# Every kind of page in real browsers. Needs chromium and pdftotext; uses Firefox too if it is there.
test-pages: .venv/.with-pages
	$(BIN)/pytest -q tests/pages

# Installs real harnesses and a small model under .cache/, and runs them on loopback.
test-real: .venv/.with-dev .venv/.with-real
	$(BIN)/pytest -q tests/real

test-install: .venv/.base
	.ci/install

# The tests, on the lowest version of each dependency that pyproject.toml allows. Polars gets several
# threads here, so that a figure which leans on the order of its rows shows up.
test-lowest: .venv/.with-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .cache/lowest
	$(BIN)/uv pip install --quiet --compile-bytecode --python .cache/lowest --resolution lowest-direct --editable ".[test]"
	POLARS_MAX_THREADS=3 .cache/lowest/bin/pytest -q -n auto --dist worksteal

lint: .venv/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.with-docs
	$(BIN)/mkdocs build --strict

bench: .venv/.with-bench
	$(BIN)/python benchmarks/speed.py
