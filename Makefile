PYTHON ?= python3
BIN := .venv/bin
# The tests start the daemon hundreds of times, and each start would compile it anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo lint test test-agents test-frameworks test-model test-editors test-install test-windows vsix schema bench fuzz

setup: .venv/installed .tools/vocabulary/ready

.venv/installed: pyproject.toml sidecar/version.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

.tools/vocabulary/ready: scripts/fetch_vocabulary.py | .venv/installed
	$(BIN)/python scripts/fetch_vocabulary.py $(@D)
	touch $@

demo: .venv/installed
	$(BIN)/sidecar demo

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: setup lint
	@# worksteal gives each worker a run of neighbouring tests, so each starts a package's daemon only once.
	$(BIN)/pytest -n auto --dist worksteal

test-agents: setup
	$(BIN)/pytest -m agent

test-frameworks: setup
	$(BIN)/pytest -m framework

test-model: setup
	$(BIN)/pytest -m model

test-editors: setup
	$(BIN)/pytest -m '$(if $(SIDECAR_TEST_CODECOMPANION),editor,editor and not codecompanion)'

test-install: setup
	$(BIN)/pytest -m install

test-windows: setup
	$(BIN)/pytest -m wine tests/windows
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32

vsix:
	cd clients/vscode && npm ci && npm run package

schema: .venv/installed
	$(BIN)/python -m sidecar_protocol.schema > protocol/schema.json
	$(BIN)/python clients/nvim/scripts/annotate.py > clients/nvim/lua/sidecar/_protocol.lua

# Apart from .venv, so that its versions of the SDKs do not replace ours.
.tools/deepagents/ready: | .venv/installed
	$(BIN)/pip install --quiet --upgrade --target $(@D) deepagents==0.7.32 langchain==1.7.1
	touch $@

ifdef LOGS
bench: setup .tools/deepagents/ready
	@# An empty environment, so that no setting of LangChain's sends the logs to a tracing service.
	env -i PYTHONPATH=.tools/deepagents TIKTOKEN_CACHE_DIR=.tools/vocabulary \
		$(BIN)/python -m tests.benchmarks.comparison "$$LOGS" $(OPTIONS)
else
bench: setup
	$(BIN)/python -m tests.benchmarks
endif

fuzz: setup
	$(BIN)/pip install --quiet atheris
	$(BIN)/python -m tests.fuzz
