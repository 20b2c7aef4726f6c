# The build with ASan and UBSan, for clang. One set of objects serves the tests and the fuzzers.
# Include this after every target exists.

# Optimising doubles the time to compile, so it is kept for the code that tests and fuzzers spend their time in.
set(optimised "^(support|spec|sim|compiler/(plan|lower|tile))/|^runtime/(tensor|streams|device/loader)|^compiler/graph/(evaluate|scalar_op)")
# libFuzzer follows the edges of all that reads input. Following comparisons too is slow, and only parsers gain by it.
set(covered "^(support|spec|sim|runtime|compiler/(graph|ops|onnx)|tools/(sweep|generate))/")
set(compared "^(support|spec|sim/(server|host_link)|compiler/onnx|tools/sweep)/|^runtime/.*/(npy_file|executable_reader)")

# Relative, so that ccache can share objects between checkouts.
file(RELATIVE_PATH lists ${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_LIST_DIR})
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
set(flags ${sanitizers} -fsanitize-ignorelist=${lists}/sanitize_ignored.txt -fsanitize-address-use-after-return=never
          -gline-tables-only -D_GLIBCXX_ASSERTIONS -D__SANITIZE_ADDRESS__ -Wno-deprecated-declarations)

# ASan is a shared library, so that tests/fuzz/main_stack.cpp can stand in front of one of its functions.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
                OUTPUT_VARIABLE asan OUTPUT_STRIP_TRAILING_WHITESPACE)
cmake_path(GET asan PARENT_PATH asan_folder)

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
    target_link_options(${target} PRIVATE ${sanitizers} -fuse-ld=lld -shared-libasan LINKER:-rpath,${asan_folder})
    get_target_property(sources ${target} SOURCES)
    foreach(source ${sources})
      ipusim_sanitize_source(${target} ${folder} ${source})
    endforeach()
    if(type STREQUAL "EXECUTABLE" AND TARGET main_stack)
      target_sources(${target} PRIVATE $<TARGET_OBJECTS:main_stack>)
    endif()
  endforeach()
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child ${children})
    ipusim_sanitize_folder(${child})
  endforeach()
endfunction()

ipusim_sanitize_folder(${PROJECT_SOURCE_DIR})
