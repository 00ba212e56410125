PYTHON ?= python3
BIN := .venv/bin

.PHONY: test demo lint system

test: .venv/installed system
	PATH="$(CURDIR)/.venv/tools/bin:$$PATH" $(BIN)/pytest -n 3 $(ARGS)

demo: .venv/installed .demo/installed
	$(BIN)/python scripts/demo.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

system: .venv/installed
	sh scripts/install_test_programs.sh

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# The model's server has an environment of its own: torch is no dependency of the package.
.demo/installed:
	$(PYTHON) -m venv .demo/venv
	.demo/venv/bin/pip install --quiet torch==2.13.0
	.demo/venv/bin/pip install --quiet 'transformers[serving]>=5.27,<6' pillow requests num2words
	touch $@
