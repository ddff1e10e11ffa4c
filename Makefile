PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python

.PHONY: demo test test-all lint test-install test-lowest test-release install

demo: .venv/.core
	$(BIN)/pathrec demo

# Libraries' idle threads would spin on the other worker's core. Without bytecode, each child process compiles pathrec.
PYTEST := PYTHONDONTWRITEBYTECODE= OMP_WAIT_POLICY=PASSIVE OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2
test: .venv/.all
	$(PYTEST) -m 'not slow'

test-all: .venv/.all
	$(PYTEST)

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs a wheel, and then the last commit by its git URL, outside the checkout, and runs the demo of each.
test-install: $(BIN)/uv
	scripts/test_install.sh wheel
	scripts/test_install.sh git

# The tests and the demo at the lower bound of every dependency. For less: make test-lowest EXTRAS=dask TESTS=tests/store
EXTRAS ?= torch,encoders,baselines,plots,dask,mcp
test-lowest: $(BIN)/uv
	scripts/test_lowest.sh '$(EXTRAS)' $(TESTS)

# The store's tests on another Neo4j release: make test-release NEO4J=2026.08.1
test-release: .venv/.all
	$(BIN)/python scripts/test_on_release.py $(NEO4J)

install: .venv/.all

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/.core: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/.all: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[torch,encoders,baselines,plots,dask,mcp]' --group dev
	touch $@ .venv/.core
