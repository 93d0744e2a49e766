PYTHON ?= python3
VENV ?= .venv
PARTS ?= peers round_trips cold_reads writes windows load chat unsettled redaction integrations workers encryption tenants
BIN := $(VENV)/bin

.PHONY: run test test-slow test-encrypted lint bench chaos dev

run: $(VENV)/.runtime  ## Serve on turnlog.db; pass options as ARGS="--port 8080"
	exec $(BIN)/turnlog serve $(ARGS)

test: dev
	$(BIN)/pytest -q -n 4 -m 'not slow' $(ARGS)

test-slow: dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m slow $(ARGS)

test-encrypted: dev  ## The contract and the state machine, on encrypted stores
	TURNLOG_TEST_ENCRYPTED=1 $(BIN)/pytest -q -n auto --maxprocesses 4 tests/contract tests/state_machine $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: dev  ## Alone on the machine; PARTS=peers runs one, with its options in ARGS
	for part in $(PARTS); do $(BIN)/python -m benchmarks.$$part $(ARGS) || failed=1; done; exit $${failed:-0}

chaos: dev
	$(BIN)/python -m benchmarks.chaos $(ARGS)

dev: $(VENV)/.dev

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "turnlog needs Python 3.11 or newer: set PYTHON.")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@$(BIN)/python -m compileall -q turnlog
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@$(BIN)/python -m compileall -q turnlog
	@touch $@ $(VENV)/.runtime
