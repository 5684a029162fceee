PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-long lint constraints

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/hyperderm simulate --config fast

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadscope

test-long: install
	$(BIN)/pytest -m long

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins what is installed now. PyTorch picks its own CUDA libraries, which differ by platform.
constraints:
	echo '# The versions that the tests ran on. `make constraints` writes this file.' > constraints.txt
	$(BIN)/pip list --format freeze --exclude-editable \
		| grep -Eiv '^(nvidia-|cuda-|triton=|pip=|setuptools=)' >> constraints.txt
