PYTHON ?= python3
BIN := .venv/bin

.PHONY: install dev demo test services services-stop validator validator-stop play bench lint \
	format metrics lock clean

install: .venv/.runtime  ## Create .venv with the fairwatch command

dev: .venv/.dev  ## Add the test and lint tools

demo: install  ## Watch a simulated casino on loopback; pass flags in ARGS
	$(BIN)/fairwatch demo $(ARGS)

# The validator takes two cores, so its tests get a pass of their own. ARGS may leave one of the
# passes with no tests, for which pytest exits with 5.
test: dev  ## Run the tests; pass pytest's flags in ARGS
	$(BIN)/pytest -n 4 --dist loadgroup -m 'not validator' $(ARGS); first=$$?; \
	[ $$first != 2 ] || exit 2; \
	$(BIN)/pytest -o testpaths=tests/validator $(ARGS) -m validator; \
	case $$first$$? in 00 | 05 | 50) ;; *) exit 1 ;; esac

services:  ## Start Kafka and PostgreSQL on loopback, for the tests
	$(PYTHON) scripts/services.py start

services-stop:  ## Stop them, and delete their data
	$(PYTHON) scripts/services.py stop

validator: install  ## Start a real validator on loopback, with a casino; builds it the first time
	validator/build.sh
	$(BIN)/python -m validator.node start
	$(BIN)/python -m validator deploy

validator-stop:  ## Stop it, and delete its chain
	$(PYTHON) -m validator.node stop

play: install  ## Play on that validator; for instance with ARGS="--cheat payout"
	@$(BIN)/python -m validator play $(ARGS)

bench: dev  ## Measure speed and costs; needs Node.js for the official Anchor client
	$(BIN)/python -m benchmarks.throughput
	$(BIN)/python -m benchmarks.games
	$(BIN)/python -m benchmarks.costs

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

metrics: dev  ## Write docs/metrics.md from what the roles export; needs `make services`
	$(BIN)/python -m scripts.metrics_page

lock:  ## Pin the dependencies again; needs uv
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml -o requirements/runtime.txt
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --extra dev -c requirements/runtime.txt -o requirements/dev.txt

clean: services-stop validator-stop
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
