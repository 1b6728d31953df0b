PYTHON ?= python3
NEWEST_PYTHON ?= $(PYTHON)
BIN := .venv/bin
SHORT_TESTS := tests/formats tests/table tests/cli/test_commands.py tests/test_conventions.py \
	tests/test_guest.py tests/test_report.py tests/test_saved_models.py tests/estimators/test_scikit_learn.py

# Python compiles only the modules that it imports, and then keeps them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-versions test-lowest test-newest lint experiments docs

demo: .venv/.installed
	$(BIN)/jaxnb fit jaxnb/data/votes.csv --target party
	@echo
	@echo "To compare all four families: $(BIN)/jaxnb compare jaxnb/data/votes.csv --target party --report report.html"

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist worksteal
	XLA_FLAGS= $(BIN)/pytest -n 2 --dist worksteal -m optimised

# The newest JAX and NumPy need a recent Python: make test-versions NEWEST_PYTHON=python3.13
test-versions: test-lowest test-newest

test-lowest: INTERPRETER := $(PYTHON)
test-lowest: RESOLUTION := lowest-direct
test-newest: INTERPRETER := $(NEWEST_PYTHON)
test-newest: RESOLUTION := highest
test-lowest test-newest: .venv/.installed-dev
	$(BIN)/uv venv --quiet --clear --python $(INTERPRETER) .venv/$@
	$(BIN)/uv pip install --quiet --python .venv/$@ --resolution $(RESOLUTION) --editable .
	$(BIN)/uv pip freeze --quiet --python .venv/$@ --exclude-editable > .venv/$@/versions.txt
	$(BIN)/uv pip install --quiet --python .venv/$@ --constraints .venv/$@/versions.txt --editable '.[test]'
	.venv/$@/bin/pytest -n 2 --dist worksteal -W error::FutureWarning $(SHORT_TESTS)

experiments: .venv/.installed
	for name in xor protocols votes missing_values cart independence bootstrap forest boosting smoothing mislabelled encoder factorial_hmm many_hosts; do \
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
