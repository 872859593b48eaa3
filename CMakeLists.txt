cmake_minimum_required(VERSION 3.26)
project(fastcls LANGUAGES CXX)

option(FASTCLS_SANITIZE "Build the baseline kernels alone, under ASan and UBSan" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Link-time optimisation could move wide instructions into code that every processor runs.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

if(WIN32 OR CMAKE_SIZEOF_VOID_P EQUAL 4
   OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|aarch64|arm64")
  message(FATAL_ERROR
    "fastcls builds for 64-bit Linux and macOS, on x86-64 or Arm, but this is "
    "${CMAKE_SYSTEM_NAME} on ${CMAKE_SYSTEM_PROCESSOR}. On Windows, use WSL.")
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(pybind11 3 CONFIG REQUIRED)

if(APPLE)  # Homebrew keeps libomp off the search path
  list(APPEND CMAKE_PREFIX_PATH /opt/homebrew/opt/libomp /usr/local/opt/libomp)
endif()
find_package(OpenMP COMPONENTS CXX)
if(NOT OpenMP_CXX_FOUND)
  message(FATAL_ERROR
    "fastcls needs OpenMP, and ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} has none here. "
    "Install it:\n"
    "  Debian, Ubuntu:  apt install libomp-dev  (libomp-N-dev for clang++-N)\n"
    "  Fedora, RHEL:    dnf install libomp-devel\n"
    "  macOS:           brew install libomp\n"
    "If it is installed in an unusual place, set OpenMP_ROOT to that folder.")
endif()

# xsimd has no wheel of its own; pythran's wheel carries its headers.
find_package(xsimd 14.1 CONFIG QUIET)
if(NOT xsimd_FOUND)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('pythran').submodule_search_locations[0])"
    OUTPUT_VARIABLE xsimd_INCLUDE_DIRS OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()

add_library(settings INTERFACE)
target_include_directories(settings INTERFACE cpp)
target_include_directories(settings SYSTEM INTERFACE ${xsimd_INCLUDE_DIRS})
target_link_libraries(settings INTERFACE OpenMP::OpenMP_CXX)
# Kernels say where they want an FMA: a compiler's own choice could differ between a loop and its
# tail, and results would then depend on where threads cut the work.
target_compile_options(settings INTERFACE -Wall -Wextra -ffp-contract=off -fno-math-errno)

# GCC 12 warns about its own AVX-512 header.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  target_compile_options(settings INTERFACE -Wno-uninitialized -Wno-maybe-uninitialized)
endif()

# On Arm GCC notes, for every kernel, a change to the calling convention in its version 10.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  target_compile_options(settings INTERFACE -Wno-psabi)
endif()

# Narrowest first. Of an inline function that several share, the linker keeps the first copy.
set(isas baseline)
set(avx2_flags -mavx2 -mfma -mprfchw)
set(avx512_flags -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl ${avx2_flags})
if(FASTCLS_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  # These checks keep every vector of a kernel in memory, which triples the time to compile it.
  # Without them, ASan still reports each access through a null pointer or outside an array.
  set(not_in_kernels -fno-sanitize=null,pointer-overflow,object-size,vptr
      -fno-sanitize-address-use-after-scope)
  target_compile_options(settings INTERFACE ${sanitizers} -O1 -g1
    "$<$<STREQUAL:$<TARGET_PROPERTY:NAME>,baseline>:${not_in_kernels}>")
  target_link_options(settings INTERFACE ${sanitizers})
  # Flattened functions take GCC many minutes to instrument, so that attribute becomes a mild one.
  target_compile_definitions(settings INTERFACE FASTCLS_SANITIZE flatten=hot)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  list(APPEND isas avx2 avx512)
  target_compile_definitions(settings INTERFACE FASTCLS_WIDE_X86)
endif()

file(GLOB sources CONFIGURE_DEPENDS cpp/core/*.cpp cpp/bindings/*.cpp)
file(GLOB kernels CONFIGURE_DEPENDS cpp/kernels/*.cpp)

# Few x86-64 processors lack AVX2, so their kernels are optimized for size, which keeps the wheel
# under 5 MB. The exceptions are the matrix product, boosting, and three files that define loops
# which the wider sets link to.
if("avx2" IN_LIST isas)
  set(compact ${kernels})
  list(FILTER compact EXCLUDE REGEX "/(gemm|trees_boosting|elementwise|memory|order)\\.cpp$")
  set_source_files_properties(${compact} PROPERTIES COMPILE_OPTIONS
    "$<$<STREQUAL:$<TARGET_PROPERTY:NAME>,baseline>:-Os>")
endif()

pybind11_add_module(_core NO_EXTRAS ${sources})
target_link_libraries(_core PRIVATE settings Python::NumPy)
target_precompile_headers(_core PRIVATE <pybind11/pybind11.h> <pybind11/stl.h>)
target_compile_definitions(_core PRIVATE
  FASTCLS_VERSION="${SKBUILD_PROJECT_VERSION_FULL}"
  FASTCLS_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
foreach(isa IN LISTS isas)
  add_library(${isa} OBJECT ${kernels})
  target_link_libraries(${isa} PRIVATE settings)
  target_compile_definitions(${isa} PRIVATE FASTCLS_ISA=${isa})
  target_compile_options(${isa} PRIVATE ${${isa}_flags})
  target_link_libraries(_core PRIVATE ${isa})
endforeach()

install(TARGETS _core DESTINATION fastcls)
