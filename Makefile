PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock --editable
# Numba's cache notices a change in a kernel's own file, but not in the files that it draws on.
KERNEL_SOURCES := $(shell grep -rl --include='*.py' -e monitor.core.jit -e numba monitor)

.PHONY: demo test lint setup kafka bench faults lock

demo: setup
	$(BIN)/recallwatch demo $(ARGS)

# More workers than cores, as many tests wait on a broker or a daemon.
test: .venv/dev .venv/kernels
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

setup: .venv/kernels

kafka: .venv/runtime
	$(BIN)/python -m tests.services.kafka

bench: .venv/dev .venv/kernels
	$(BIN)/python -m benchmarks $(ARGS)

faults: .venv/dev .venv/kernels
	$(BIN)/python -m pytest --campaign --timeout 3600 $(ARGS)
	$(BIN)/python -m benchmarks malformed hundred_million --runs 1

# Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header \
		--no-annotate pyproject.toml --output-file requirements.lock

.venv/runtime: pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed; try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/dev: .venv/runtime
	$(INSTALL) '.[dev]'
	touch $@

.venv/kernels: .venv/runtime $(KERNEL_SOURCES)
	find monitor -name '*.nb[ic]' -delete
	$(BIN)/python -m monitor.warmup
	touch $@
