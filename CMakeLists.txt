cmake_minimum_required(VERSION 3.18...3.31)
project(mpiloc LANGUAGES C CXX)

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

# libmpiloc takes MPI's functions and Python's from the program at run time, so it links neither.
if(CMAKE_SYSTEM_NAME STREQUAL Linux AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  set(pmpi app/mpiloc/file/pmpi/src)
  file(GLOB pmpi_sources CONFIGURE_DEPENDS ${pmpi}/*.c)
  list(FILTER pmpi_sources EXCLUDE REGEX "/soname.c$")
  file(GLOB posix_sources CONFIGURE_DEPENDS ${pmpi}/posix/*.c)
  # Exit handlers run in the reverse of this order, so files are published before the exit status is corrected.
  add_library(mpiloc SHARED ${pmpi_sources} ${posix_sources})
  target_include_directories(mpiloc SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
  target_compile_options(mpiloc PRIVATE -Wall -Wextra -fvisibility=hidden)
  target_link_libraries(mpiloc PRIVATE ${CMAKE_DL_LIBS} m pthread)
  install(TARGETS mpiloc LIBRARY DESTINATION _mpiloc_pmpi)
  install(FILES ${pmpi}/mpiloc.h DESTINATION _mpiloc_pmpi)

  add_library(mpi SHARED ${pmpi}/soname.c)
  set_target_properties(mpi PROPERTIES SUFFIX .so.12)
  install(TARGETS mpi LIBRARY DESTINATION _mpiloc_pmpi/soname)
endif()
