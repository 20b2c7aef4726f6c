# The build with ASan and UBSan, for clang. One set of objects serves the tests and the fuzzers.
# Include this after every target exists.

# Optimising doubles the time to compile, so it is kept for the code that tests and fuzzers spend their time in.
set(optimised "^(spec|sim|compiler/(lower|tile))/|^runtime/(tensor|stream|loader)|^compiler/graph/(evaluate|scalar_op)")
# libFuzzer follows the edges of all that reads input. Following comparisons too is slow, and only parsers gain by it.
set(covered "^(spec|sim|runtime|compiler/(graph|onnx)|tools/sweep)/")
set(compared "^(spec|sim/(server|host_link)|compiler/onnx|tools/sweep)/|^runtime/(npy_file|executable_reader)")

# Relative, so that ccache can share objects between checkouts.
file(RELATIVE_PATH lists ${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_LIST_DIR})
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
set(flags ${sanitizers} -fsanitize-ignorelist=${lists}/sanitize_ignored.txt -fsanitize-address-use-after-return=never
          -gline-tables-only -D_GLIBCXX_ASSERTIONS -D__SANITIZE_ADDRESS__ -Wno-deprecated-declarations)

# A precompiled header saves two fifths of the time. CMake's own would hold the checkout's path, which defeats ccache.
function(ipusim_precompile name)
  list(TRANSFORM ARGN PREPEND "--include=" REGEX "^[^-]")
  add_custom_command(
    OUTPUT ${name}.pch
    COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 ${flags} -ffp-contract=off -DFMT_SHARED ${ARGN} -fpch-instantiate-templates
            -Xclang -fno-pch-timestamp -MD -MF ${name}.pch.d -x c++-header /dev/null -o ${name}.pch
    COMMAND sed -i "s, /dev/null,," ${name}.pch.d
    DEPFILE ${name}.pch.d
    VERBATIM
    COMMENT "Precompiling ${name}.pch")
  add_custom_target(precompiled_${name} DEPENDS ${name}.pch)
endfunction()

set(headers algorithm array bit chrono cmath cstring deque filesystem fstream functional map memory mutex numeric optional
            random set span string thread unordered_map variant vector boost/container/small_vector.hpp fmt/format.h
            fmt/ranges.h)
ipusim_precompile(library ${headers})
ipusim_precompile(tests ${headers} gmock/gmock.h -DGTEST_HAS_PTHREAD=1)

function(ipusim_sanitize_source target folder source)
  cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder})
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${source})
  set(options)
  if(path MATCHES "${optimised}")
    list(APPEND options -O1)
  endif()
  if(path MATCHES "${covered}")
    list(APPEND options -fsanitize-coverage=inline-8bit-counters,pc-table
                        -fsanitize-coverage-ignorelist=${lists}/sanitize_ignored.txt)
  endif()
  if(path MATCHES "${compared}")
    list(APPEND options -fsanitize-coverage=trace-cmp)
  endif()
  set(header library)
  if(path MATCHES "^tests/.*_test.cpp$")
    set(header tests)
  endif()
  # Validation would want another header for each level of optimisation. The driver is freestanding.
  if(path MATCHES "\\.cpp$" AND NOT target STREQUAL ipusim_driver)
    list(APPEND options -include-pch ${header}.pch -Xclang -fno-validate-pch)
    add_dependencies(${target} precompiled_${header})
  endif()
  set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY COMPILE_OPTIONS ${options})
endfunction()

function(ipusim_sanitize_folder folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_target_property(type ${target} TYPE)
    get_target_property(verilated ${target} IPUSIM_VERILATED)
    if(type MATCHES "INTERFACE|UTILITY" OR verilated)
      continue()
    endif()
    target_compile_options(${target} PRIVATE ${flags})
    target_link_options(${target} PRIVATE ${sanitizers} -fuse-ld=lld)
    if(CCACHE)
      set_property(TARGET ${target} PROPERTY CXX_COMPILER_LAUNCHER
                   env CCACHE_DEPEND=1 CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_ctime,include_file_mtime ${CCACHE})
    endif()
    get_target_property(sources ${target} SOURCES)
    foreach(source ${sources})
      ipusim_sanitize_source(${target} ${folder} ${source})
    endforeach()
  endforeach()
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child ${children})
    ipusim_sanitize_folder(${child})
  endforeach()
endfunction()

ipusim_sanitize_folder(${PROJECT_SOURCE_DIR})
