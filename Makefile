# Each target sets up all that it needs: uv in .venv/uv, and through it the Python of
# .python-version and the project's libraries in .venv/project.
UV := $(shell command -v uv || echo .venv/uv/bin/uv)
BIN := .venv/project/bin
LARQ := .venv/larq/bin/python
DATA ?= ../shared/data
# Each worker has one CPU, so torch gets one thread.
PYTEST = EDGE_JPEG_DATA="$(DATA)" OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --dist=worksteal

.PHONY: setup demo lint test test-fast coverage check-larq fuzz benchmark

setup: $(BIN)/.installed

.venv/uv/bin/uv:
	python3 -m venv .venv/uv
	.venv/uv/bin/pip install --quiet uv

$(BIN)/.installed: pyproject.toml .python-version | $(UV)
	$(UV) venv --quiet --clear --python "$$(cat .python-version)" .venv/project
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".[all]" --group dev
	touch $@

demo: export DEMO_IMAGES = $(value PHOTOS)
demo: setup
	$(BIN)/python examples/demo.py

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(PYTEST) -k "not run_larq"

test-fast: setup
	$(PYTEST) -m "not slow and not network" -k "not run_larq"

coverage: setup
	$(PYTEST) -k "not run_larq" --cov --cov-report=term-missing:skip-covered

# Larq needs TensorFlow, which is 2 GB and has no build for the project's Python.
check-larq: setup
	$(UV) venv --quiet --allow-existing --python 3.11 .venv/larq
	$(UV) pip install --quiet --python $(LARQ) larq==0.14.0 larq-compute-engine==0.16.0 \
		tensorflow==2.16.2 tf-keras==2.16.0 numpy==1.26.4
	EDGE_JPEG_DATA="$(DATA)" LARQ_PYTHON=$(LARQ) $(BIN)/pytest tests/export/graphs -k run_larq

fuzz: setup
	$(BIN)/python -m tests.support.fuzzing 200000 "$(DATA)/cameras"

benchmark: setup
	$(BIN)/python -m benchmarks.speed "$(DATA)"
	$(BIN)/python -m benchmarks.models "$(DATA)" $(if $(PERSON),--person "$(PERSON)") \
		$(if $(BOXES),--boxes "$(BOXES)")
	$(BIN)/python -m benchmarks.few_shot "$(DATA)"
