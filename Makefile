PYTHON ?= python3
BIN := .venv/bin
# A CPU build of this version is enough for everything here, and is gigabytes smaller than the default.
TORCH ?= torch==2.13.0

.PHONY: run test speed

run: .venv/.ready
	$(BIN)/bench run --target loihi-sim

test: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

speed: .venv/.ready
	$(BIN)/bench speed

.venv/.ready: pyproject.toml Makefile
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[dev]"
	@# These two ask for torchvision and data set libraries, and run without them.
	$(BIN)/pip install --quiet --no-deps spikingjelly==2.0.0 neurobench
	$(BIN)/bench setup-lava
	touch $@
