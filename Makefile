PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: train test lint docs

train: $(VENV)/.has-offline
	$(BIN)/rnn train --config lstm.yaml

test: $(VENV)/.has-offline $(VENV)/.has-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.has-dev
	$(BIN)/python -m rnn_cli.config.reference > docs/config.md

# One stamp for each extra, so that pip runs again only when pyproject.toml changes.
$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable ".[$*]"
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("rnn needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
