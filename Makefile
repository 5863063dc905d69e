# The first Python 3.14 or later that starts. 3.14 comes first, because onnxruntime has no build
# for 3.15. The attempt from / bypasses a version manager that lacks the one in .python-version.
PRINT_EXECUTABLE := import sys; sys.version_info >= (3, 14) or sys.exit(1); print(sys.executable)
PYTHON ?= $(shell for name in python3.14 python3 python3.15; do for directory in . /; do \
	(cd $$directory && $$name -c '$(PRINT_EXECUTABLE)') 2>/dev/null && exit; done; done)
BIN := .venv/bin
INSTALL ?= $(BIN)/pip install --no-compile
# the extras are compiled on first import, not all at install
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-spark lint docs benchmark

demo: .venv/installed
	$(BIN)/gaintree fit src/gaintree/data/penguins.csv --target species

test: lint
	$(BIN)/pytest -n auto --dist loadfile

# The SQL on Spark, in local mode. Needs Java 17 or later.
test-spark: .venv/installed-test-spark
	$(BIN)/pytest -m spark tests/export/test_spark.py

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m tests.surface.validate_docstrings

docs: .venv/installed-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning docs site

benchmark: .venv/installed-benchmark
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.first_run

$(BIN)/pip:
	"$(or $(PYTHON),$(error Python 3.14 or later was not found. Run: make PYTHON=/path/to/python))" -m venv .venv

# An install precompiles the kernels, and reuses those of an earlier one.
.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(INSTALL) --quiet --editable ".[$*]"
	@touch $@
