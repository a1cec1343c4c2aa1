PYTHON ?= python3
BIN := .venv/bin
# A CPU build of this version is enough for everything here, and is gigabytes smaller than the default.
TORCH ?= torch==2.13.0

.PHONY: run test lint kernels speed

run: .venv/.ready
	$(BIN)/bench run --target loihi-sim

test: .venv/.ready
	$(MAKE) --jobs 2 --no-print-directory lint kernels
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Compiled once here, and not by each of the tests' processes.
kernels: .venv/.ready
	$(BIN)/python -m compileall -q toolchain bench
	$(BIN)/python -c "import toolchain; toolchain.run(samples=2, lava_samples=0).result"

speed: .venv/.ready
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[speed]"
	$(BIN)/bench speed --tables all

.venv/.ready: pyproject.toml Makefile
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile "$(TORCH)" --editable ".[dev]"
	@# These two ask for torchvision and data set libraries, and run without them.
	$(BIN)/pip install --quiet --no-deps spikingjelly==2.0.0 neurobench
	@# pip would compile on one core. Some packages ship files for other versions of Python, which fail.
	$(BIN)/python -m compileall -qq -j 0 .venv/lib || true
	$(BIN)/bench setup-lava
	touch $@
