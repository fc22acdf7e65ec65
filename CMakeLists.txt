cmake_minimum_required(VERSION 3.18...3.31)
project(mpiloc LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_STRIP_TRAILING_WHITESPACE OUTPUT_VARIABLE nanobind_ROOT)
find_package(nanobind CONFIG REQUIRED)

# A top-level module, so that the testbed can mount a checkout's Python beside the image's own build.
file(GLOB sources CONFIGURE_DEPENDS app/mpiloc/kernels/src/*.cpp)
nanobind_add_module(_mpiloc_native NOMINSIZE ${sources})
# Packing scalars into vectors, which compilers do to unrolled loops, makes the hot ones here slower.
target_compile_options(_mpiloc_native PRIVATE -Wall -Wextra -fno-tree-slp-vectorize)
install(TARGETS _mpiloc_native LIBRARY DESTINATION .)
