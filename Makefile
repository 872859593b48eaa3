# Every target sets up what it needs in .venv. ARGS goes to pytest or to the benchmark.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
CPP := $(wildcard cpp/*/*.cpp cpp/*/*.h)
# pythran, of which only the headers are used, asks for an older setuptools than PyTorch does.
PIP := $(BIN)/python -m pip install --quiet --no-warn-conflicts
SITE = $(shell $(BIN)/python -c 'import site; print(site.getsitepackages()[0])')
# The stub leaves out the strings that differ between builds.
STUB = $(BIN)/pybind11-stubgen fastcls._core -o build/stubs >&2 && $(BIN)/ruff format \
  --stdin-filename _core.pyi < build/stubs/fastcls/_core.pyi | sed 's/^\([a-z]*: str\) = .*/\1/'
# clang-tidy comes without OpenMP's header, so it borrows the compiler's.
TIDY_FLAGS = -std=c++20 -Icpp -DFASTCLS_ISA=baseline -DFASTCLS_VERSION='""' -DFASTCLS_COMPILER='""' \
  $(addprefix -isystem $(SITE)/,pythran pybind11/include numpy/_core/include) \
  -isystem $(shell $(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))') \
  -idirafter $(shell $(CXX) -print-file-name=include) '-D__malloc__(x)='

.PHONY: build demo test sanitize lint format stubs docs bench clean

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
	$(BIN)/python -m fastcls demo

test: build .venv/dev
	$(BIN)/python -m pytest $(ARGS)

# The tests again under ASan and UBSan, on the baseline kernels: ASan cannot see masked loads.
# Python's -S keeps the editable install, and with it the ordinary build, out of the way. Left out
# are the tests that work in other processes, which would get that build, and those that train whole
# models or work in Python alone, which are very slow there and reach no other kernel.
NOT_SANITIZED := distributed docs examples limits packaging process tools \
  awkward_tables cli* estimators fit_* growth interop_models migrations predictor routes scripts \
  tabular_classifier text_classifiers text_quality validation \
  encoder_* format2 fuzz_reading interop_launcher interop_samples io_* module_programs reading_* \
  quantization onnx*
sanitize: build .venv/dev
	$(PIP) --no-build-isolation --no-deps --upgrade --target build/sanitized -Cbuild-dir=build/sanitize \
	  -Ccmake.define.FASTCLS_SANITIZE=ON -Cinstall.strip=false .
	PYTHONPATH=build/sanitized:$(SITE) \
	  LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	  $(BIN)/python -S -m pytest --capture=sys -m "not whole_model" \
	  $(NOT_SANITIZED:%='--ignore-glob=tests/test_%.py') $(ARGS)

lint: build .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(STUB) | diff - python/fastcls/_core.pyi || (echo "Run: make stubs"; exit 1)
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/clang-format --dry-run --Werror $(CPP) bench/probe.cpp tools/dispatch.cpp
	printf '%s\n' $(filter %.cpp,$(CPP)) | xargs -P 2 -I {} $(BIN)/clang-tidy --quiet {} -- $(TIDY_FLAGS)

stubs: build .venv/dev
	$(STUB) > build/_core.pyi && mv build/_core.pyi python/fastcls/_core.pyi

docs: .venv/dev
	$(BIN)/mkdocs build --strict

bench: build .venv/dev
	$(BIN)/python -m bench $(ARGS)

format: .venv/dev
	$(BIN)/ruff check --fix --quiet --exit-zero .
	$(BIN)/ruff format --quiet .
	$(BIN)/clang-format -i $(CPP)

clean:
	rm -rf .venv build dist site
