PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint live bench fuzz

demo: .venv/installed-local
	$(BIN)/promptforge run examples/extract.md -m local:tiny --input examples/data/messages.txt

test: lint
	$(BIN)/pytest -q -n auto

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed-dev
	$(BIN)/python bench/compare.py
	$(BIN)/python bench/scale.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
