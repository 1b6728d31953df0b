PYTHON ?= python3
BIN := .venv/bin

# Python compiles only the modules that it imports, and then keeps them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint experiments docs

demo: .venv/.installed
	$(BIN)/jaxnb fit jaxnb/data/votes.csv --target party
	@echo
	@echo "To compare all four families: $(BIN)/jaxnb compare jaxnb/data/votes.csv --target party --report report.html"

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist worksteal
	XLA_FLAGS= $(BIN)/pytest -n 2 --dist worksteal -m optimised

experiments: .venv/.installed
	for name in xor protocols votes missing_values cart independence bootstrap forest boosting smoothing mislabelled many_hosts; do \
		$(BIN)/python experiments/$$name.py || exit 1; \
	done

docs: .venv/.installed-dev
	$(BIN)/python -m tests.api_reference

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	touch $@ .venv/.installed
