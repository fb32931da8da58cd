PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt

.PHONY: demo test lint bench pins

demo: .venv/demo.ready
	rm -rf chartseal-demo
	$(BIN)/chartseal demo

test: .venv/test.ready
	$(BIN)/pytest -n auto --dist loadfile --durations 10 -rs

lint: .venv/test.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/test.ready
	for name in $(or $(ONLY),build text verbs generalise verify sources corpus evaluation web); do \
		$(BIN)/python benchmarks/$$name.py || exit; \
	done

pins: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev pyproject.toml --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/demo.ready: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable ".[web]"
	touch $@

.venv/test.ready: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable ".[all]" --group dev
	touch $@
