PYTHON ?= python3
BIN := .venv/bin

.PHONY: install dev demo test services services-stop bench lint format lock clean

install: .venv/.runtime  ## Create .venv with the fairwatch command

dev: .venv/.dev  ## Add the test and lint tools

demo: install  ## Watch a simulated casino on loopback; pass flags in ARGS
	$(BIN)/fairwatch demo $(ARGS)

test: dev  ## Run the tests; pass pytest's flags in ARGS
	$(BIN)/pytest -n 3 --dist loadgroup $(ARGS)

services:  ## Start Kafka and PostgreSQL on loopback, for the tests
	$(PYTHON) scripts/services.py start

services-stop:  ## Stop them, and delete their data
	$(PYTHON) scripts/services.py stop

bench: dev  ## Measure speed and costs; needs Node.js for the official Anchor client
	$(BIN)/python -m benchmarks.throughput
	$(BIN)/python -m benchmarks.costs

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

lock:  ## Pin the dependencies again; needs uv
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml -o requirements/runtime.txt
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --extra dev -c requirements/runtime.txt -o requirements/dev.txt

clean: services-stop
	rm -rf .venv .cache dist

.venv/.runtime: pyproject.toml requirements/runtime.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fairwatch needs Python 3.11 or newer: run make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements/runtime.txt -e .
	@$(BIN)/python -m compileall -q watchdog
	@touch $@

.venv/.dev: .venv/.runtime requirements/dev.txt
	$(BIN)/pip install --quiet -r requirements/dev.txt
	@touch $@
