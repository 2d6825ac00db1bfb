# The dependencies have wheels for these Pythons alone.
SUPPORTED := import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))
CANDIDATES := python3 python3.14 python3.13 python3.12 python3.11
PYTHON ?= $(firstword $(foreach python,$(CANDIDATES),$(shell $(python) -c '$(SUPPORTED)' 2>/dev/null && echo $(python))) python3)
VENV ?= .venv
BIN := $(VENV)/bin

OLDEST := .venv-oldest

.PHONY: train test test-slow test-oldest test-windows lint docs

train: $(VENV)/.has-offline
	$(BIN)/rnn train --config lstm.yaml

test: $(VENV)/.has-offline $(VENV)/.has-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

test-slow: $(VENV)/.has-offline $(VENV)/.has-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m slow

# The quick tests at Colab's versions, beside a `transformers` that must still import.
test-oldest: $(OLDEST)/.has-test
	$(OLDEST)/bin/python -c "from transformers import AutoTokenizer"
	$(OLDEST)/bin/pytest --numprocesses 2 --dist loadfile -m "not slow"

test-windows:
	PYTHON=$(PYTHON) scripts/test-windows .venv-windows --numprocesses 2 --dist loadfile -m "not slow" -rs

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
	@$(PYTHON) -c '$(SUPPORTED)' || { echo 'rnn needs Python 3.11 to 3.14. Install one, or name it: make PYTHON=/path/to/python3.13' >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(OLDEST)/.has-test: pyproject.toml tests/colab-versions.txt | $(OLDEST)/bin/pip
	$(OLDEST)/bin/pip install --constraint tests/colab-versions.txt --editable ".[test,offline]" transformers
	touch $@

$(OLDEST)/bin/pip:
	python3.13 -m venv $(OLDEST) || micromamba create --yes --prefix ./$(OLDEST) -c conda-forge python=3.13 pip
