cmake_minimum_required(VERSION 3.22)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "")
project(ipusim VERSION 0.1.0 LANGUAGES NONE)
include(cmake/compilers.cmake)

find_package(GTest QUIET)
option(IPUSIM_TESTS "Build the tests" ${GTest_FOUND})
option(IPUSIM_PYTHON "Build the Python module; needs nanobind" OFF)
option(IPUSIM_INSTALL_LIBRARIES "Install the C++ libraries" ON)
option(IPUSIM_WERROR "Treat warnings as errors" OFF)
# The command that precompiles a header cannot know what a parent project, a toolchain file or a configuration adds.
include(CMakeDependentOption)
cmake_dependent_option(IPUSIM_PRECOMPILE "Use precompiled headers" ON
                       "PROJECT_IS_TOP_LEVEL;NOT CMAKE_TOOLCHAIN_FILE;NOT CMAKE_CONFIGURATION_TYPES" OFF)
option(IPUSIM_BATCHES "Compile the files of a folder a few at a time" ON)
option(IPUSIM_SANITIZE "Build with ASan and UBSan, and link the fuzzers; needs clang" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(IPUSIM_GENERATED ${PROJECT_BINARY_DIR}/generated)

find_program(CCACHE ccache)
if(CCACHE)
  # ccache needs these settings to work with precompiled headers. Its depend mode saves a run of the preprocessor.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_DEPEND=1 CCACHE_PCH_EXTSUM=1 CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

# Contraction would fuse products on some hosts only, and results must be the same bits on all.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off
                    $<$<BOOL:${IPUSIM_WERROR}>:-Werror>)

# GCC cannot see that a small_vector larger than its inline buffer is on the heap.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-stringop-overread;-Wno-stringop-overflow;-Wno-array-bounds>")

# Files are compiled in batches, where GCC would take one file's constants for another's, and the files for headers.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wshadow=local;$<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>>")

# GCC's collections of its own garbage go through all of a precompiled header, so they are put off. The size is in KiB.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=800000>)

include(cmake/dependencies.cmake)
include(cmake/embed.cmake)
set(IPUSIM_INCLUDE_DIR ${PROJECT_SOURCE_DIR} CACHE INTERNAL "The folder that holds the layers")
include(cmake/rtl.cmake)

foreach(layer support spec firmware sim driver runtime compiler cosim tools examples benchmarks)
  add_subdirectory(${layer})
endforeach()

include(cmake/install.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/debian.cmake)
endif()

if(IPUSIM_PYTHON)
  add_subdirectory(python)
endif()

if(IPUSIM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(IPUSIM_SANITIZE)
  include(cmake/sanitize.cmake)
endif()
include(cmake/build_time.cmake)
