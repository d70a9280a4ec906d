PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCE := api kernel session compiler
LINKS := build/typecheck

# Use this environment's kernelspec, even where the user has installed another of the same name.
export JUPYTER_PREFER_ENV_PATH := 1
export CELLGRAPH_CACHE_DIR ?= $(CURDIR)/build/cache

.PHONY: demo test test-all lab lint typecheck unit notebooks browser picture fuzz borrowed bench docs format bytecode clean

demo: $(VENV)/.base bytecode
	$(BIN)/cellgraph verify notebooks/tour.ipynb

# The slow tests run on a fixed sample of their arguments: see STRIDES in tests/conftest.py.
test: SAMPLE := --sample
test test-all: lint typecheck unit notebooks

lab: $(VENV)/.lab bytecode
	$(BIN)/jupyter lab notebooks/tour.ipynb

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy knows nothing of package-dir, so it gets the installed layout as a folder of links.
typecheck: $(VENV)/.test
	rm -rf $(LINKS)
	mkdir -p $(LINKS)/cellgraph
	for path in api/*.py $(filter-out api,$(SOURCE)); do ln -s "$(CURDIR)/$$path" $(LINKS)/cellgraph/; done
	MYPYPATH=$(LINKS) $(BIN)/mypy --package cellgraph

unit: $(VENV)/.test bytecode
	$(BIN)/pytest -n 2 tests $(SAMPLE)

# loadscope keeps a notebook's cells on one worker, in order.
notebooks: $(VENV)/.test bytecode
	$(BIN)/pytest -n 2 --dist loadscope --nbval --nbval-kernel-name cellgraph \
		--nbval-sanitize-with notebooks/sanitize.cfg notebooks

# This needs Chromium on the path, and leaves its screenshots in build/screenshots.
browser: $(VENV)/.browser bytecode
	$(BIN)/pytest tests/browser

picture: $(VENV)/.browser bytecode
	$(BIN)/python docs/draw_explain.py

SESSIONS ?= 2000
fuzz: $(VENV)/.test bytecode
	PYTHONPATH=tests $(BIN)/python -m fuzz --sessions $(SESSIONS)

borrowed: $(VENV)/.test bytecode
	PYTHONPATH=tests $(BIN)/python -m borrowed

# WORKLOADS="loops softmax" runs only those, and leaves the chart in docs/ alone.
bench: $(VENV)/.bench bytecode
	$(BIN)/python benchmarks/speedups.py $(or $(WORKLOADS),--chart docs/speedups.png)

docs: $(VENV)/.base
	$(BIN)/python docs/write_ops.py

format: $(VENV)/.test
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# Where Python may not write bytecode itself, every start of the kernel would compile the source again.
bytecode: $(VENV)/.base
	$(BIN)/python -m compileall -q $(SOURCE)

clean:
	rm -rf $(VENV) build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache .hypothesis

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11+ is needed: set PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

# An editable install drops the kernelspec, so each install is followed by writing it.
$(VENV)/.base: pyproject.toml kernel/spec/kernel.json | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[demo]'
	$(BIN)/cellgraph install --sys-prefix
	touch $@

$(VENV)/.test $(VENV)/.lab $(VENV)/.browser $(VENV)/.bench: $(VENV)/.%: $(VENV)/.base
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	$(BIN)/cellgraph install --sys-prefix
	touch $@
