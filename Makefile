PYTHON ?= python3
BIN := .venv/bin
INSTALL := -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-torch test-lowest lint reference site benchmarks

# What a user needs, without the extras.
.venv/runnable: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --editable .
	touch $@

# It installs the package too, so that pip resolves once.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --editable ".[test,lint]"
	touch $@ .venv/runnable

.venv-peers/installed: pyproject.toml constraints.txt benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python $(INSTALL) --editable . --requirement benchmarks/requirements.txt
	touch $@

# Apart from the other peers, because pauli-propagator needs Python 3.12 and pins an old PennyLane.
.venv-paths/installed: pyproject.toml
	python3.12 -m venv .venv-paths
	.venv-paths/bin/python -m pip install --quiet --editable . monoprop pauli-prop pauli-propagator
	touch $@

demo: .venv/runnable
	$(BIN)/hwqnn run quickstart

test: .venv/installed
	$(BIN)/pytest -q -n 2

# Apart from `test`, because PyTorch is a large download. Tests that need it say so in their names.
test-torch: .venv/installed
	$(BIN)/python $(INSTALL) torch
	$(BIN)/pytest -q -n 2 -k "torch or hybrid"

# Every direct dependency at its floor in pyproject.toml. It downloads PyTorch, as `test-torch` does.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/python -m pip install --quiet uv
	.venv-lowest/bin/uv pip install --quiet --python .venv-lowest/bin/python --resolution lowest-direct \
		--requirement pyproject.toml --extra test --extra torch --editable .
	.venv-lowest/bin/pytest -q -n 2

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/installed
	$(BIN)/python -m docs.generate

site: .venv/installed
	$(BIN)/python $(INSTALL) --editable ".[docs]"
	$(BIN)/mkdocs build

benchmarks: .venv/installed .venv-peers/installed .venv-paths/installed
	.venv-peers/bin/python -m benchmarks.peers
	.venv-peers/bin/python -m benchmarks.peer_fit
	.venv-peers/bin/python -m benchmarks.peer_squlearn
	.venv-paths/bin/python -m benchmarks.peer_paths
	$(BIN)/python -m benchmarks
