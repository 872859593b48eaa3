# Checks of the package on other interpreters, compilers and processors: `make -C tools TARGET`, on
# x86-64 Linux. docs/install.md says what each needs. They work in build/tools, which is not
# refreshed when the source changes: start with `make -C tools clean`.
PYTHON ?= python3
PYTHONS ?= python3.11 python3.12 python3.13
EXTRAS ?= estimators plot cli formats pretrained onnx mpi torch
CLANG ?= clang++
ROOT := $(abspath ..)
OUT := $(ROOT)/build/tools
BIN := $(OUT)/venv/bin
export PATH := $(BIN):$(PATH)
export PYTHONDONTWRITEBYTECODE := 1
PIP := $(BIN)/python -m pip --quiet
TEST_PACKAGES := numpy safetensors tqdm pytest hypothesis
VERSION = $(shell $(BIN)/python -c 'import sysconfig; print(sysconfig.get_python_version())')

# $(call check,COMMAND THAT RUNS PYTHON,INSTRUCTION SET THAT IMPORT SHOULD CHOOSE)
define check
$(1) compare_builds.py check $(OUT)/expected $(2)
$(1) -m pytest -p no:cacheprovider $(ROOT)/tests/test_numbers.py $(ROOT)/tests/test_accepted.py
endef

.PHONY: installs oldest clang x86 arm clean
.DELETE_ON_ERROR:

$(OUT)/venv:
	$(PYTHON) -m venv $@
	$(PIP) install auditwheel build patchelf uv wheel $(TEST_PACKAGES)

$(OUT)/native: | $(OUT)/venv
	$(PIP) install --no-deps -Cbuild-dir=$(OUT)/objects --target $@ $(ROOT)

$(OUT)/expected: | $(OUT)/native
	PYTHONPATH=$(OUT)/native $(BIN)/python compare_builds.py record $@

# Every Python, from a repaired wheel, the sdist and the git URL, alone and with each extra.
installs: | $(OUT)/venv
	$(BIN)/python -m build --sdist --outdir $(OUT)/sdist $(ROOT)
	set -e; for python in $(PYTHONS); do \
	  wheels=$$(mktemp -d -p $(OUT)); \
	  $$python -m pip wheel --quiet --no-deps --wheel-dir $$wheels $(ROOT); \
	  ./repair_wheel.sh $$wheels/*.whl $$wheels/repaired; \
	  for source in $$wheels/repaired/*.whl $(OUT)/sdist/*.tar.gz git+file://$(ROOT); do \
	    ./check_install.sh $$python $$source $(EXTRAS); \
	  done; \
	done

oldest: | $(OUT)/venv
	OLDEST=1 ./check_install.sh $(firstword $(PYTHONS)) $(ROOT) $(EXTRAS)

# With the standard library and the OpenMP runtime that macOS has.
clang: $(OUT)/expected
	CXX=$(CLANG) CXXFLAGS=-stdlib=libc++ $(PIP) install --upgrade --no-deps --target $(OUT)/clang $(ROOT)
	$(call check,FASTCLS_ISA=baseline PYTHONPATH=$(OUT)/clang $(BIN)/python,baseline)
	$(call check,FASTCLS_ISA=avx2 PYTHONPATH=$(OUT)/clang $(BIN)/python,avx2)

# From the objects of the extension, linked in the same order.
OBJECTS := _core.dir/cpp/core $(foreach isa,baseline avx2 avx512,$(isa).dir/cpp/kernels)
$(OUT)/dispatch: dispatch.cpp | $(OUT)/native
	$(CXX) -std=c++20 -O2 -fopenmp -DFASTCLS_WIDE_X86 -I$(ROOT)/cpp $< \
	  $(OBJECTS:%=$(OUT)/objects/CMakeFiles/%/*.o) -o $@

# An OPENBLAS_CORETYPE meant for the real processor would stop NumPy on the emulated one.
X86 := env -u OPENBLAS_CORETYPE PYTHONPATH=$(OUT)/native qemu-x86_64
x86: $(OUT)/expected $(OUT)/dispatch
	$(X86) -cpu qemu64 $(OUT)/dispatch baseline
	$(X86) -cpu Nehalem $(OUT)/dispatch baseline
	$(X86) -cpu SandyBridge $(OUT)/dispatch baseline
	$(X86) -cpu Haswell $(OUT)/dispatch avx2
	$(call check,$(X86) -cpu Nehalem $(BIN)/python,baseline)
	$(call check,$(X86) -cpu Haswell $(BIN)/python,avx2)

$(OUT)/arm-python: | $(OUT)/venv
	micromamba create --quiet --yes --no-pyc --prefix $@ --platform linux-aarch64 \
	  --channel conda-forge python=$(VERSION)
	uv pip install --quiet --compile-bytecode --python $(BIN)/python \
	  --python-platform aarch64-manylinux_2_28 --target $@/lib/python$(VERSION)/site-packages \
	  $(TEST_PACKAGES)

# This machine's Python headers serve, because both processors are little-endian and 64-bit.
ARM := PYTHONPATH=$(OUT)/arm qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu cortex-a72
arm: $(OUT)/expected | $(OUT)/arm-python
	CXX=aarch64-linux-gnu-g++ $(PIP) install --upgrade --no-deps \
	  -Ccmake.define.CMAKE_SYSTEM_NAME=Linux -Ccmake.define.CMAKE_SYSTEM_PROCESSOR=aarch64 \
	  --target $(OUT)/arm $(ROOT)
	mv $(OUT)/arm/fastcls/_core.*.so $(OUT)/arm/fastcls/_core.so
	$(call check,$(ARM) $(OUT)/arm-python/bin/python,baseline)

clean:
	rm -rf $(OUT)
