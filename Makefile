# Every target sets up what it needs in .venv. ARGS goes to pytest or to the benchmark.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
CPP := $(wildcard cpp/*/*.cpp cpp/*/*.h)
PIP := $(BIN)/python -m pip install --quiet

.PHONY: build demo test sanitize lint format stubs bench clean

build: .venv/built

.venv/tools: requirements-build.txt
	$(PYTHON) -m venv .venv
	$(PIP) -r requirements-build.txt
	touch $@

.venv/built: .venv/tools pyproject.toml CMakeLists.txt $(CPP)
	$(PIP) --no-build-isolation -Cbuild-dir=build/release --editable ".[cli]"
	touch $@

.venv/dev: .venv/tools requirements-dev.txt
	$(PIP) -r requirements-dev.txt
	touch $@

demo: build
	$(BIN)/python examples/digits.py

test: build .venv/dev
	$(BIN)/python -m pytest $(ARGS)

bench: build .venv/dev
	$(BIN)/python -m bench $(ARGS)

format: .venv/dev
	$(BIN)/ruff check --fix --quiet --exit-zero .
	$(BIN)/ruff format --quiet .
	$(BIN)/clang-format -i $(CPP)

clean:
	rm -rf .venv build dist site
