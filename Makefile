# Each target makes or updates the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# pip compiles nothing below, so Python must be free to keep the bytecode of what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: quickstart test pytest lint format browser

quickstart: $(VENV)/.runtime
	$(BIN)/python -m experiments.main --flagfile=experiments/quickstart.flags

test:
	$(MAKE) --jobs=2 lint pytest

pytest: $(VENV)/.test browser
	$(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(VENV)/.test
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# The tests of the review page drive Chromium. Without it they skip, so only CI installs it.
browser:
ifeq ($(CI),true)
	command -v chromium-headless-shell || command -v chromium || { apt-get -qq update && \
	  apt-get -qq install --no-install-recommends chromium-headless-shell fonts-dejavu-core; }
endif

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("hubjax needs Python 3.11 or newer: run make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: setup.py requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable .
	touch $@

$(VENV)/.test: setup.py requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[test]'
	touch $@ $(VENV)/.runtime
