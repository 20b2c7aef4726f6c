add_library(fuzz_harness OBJECT harness.cpp)
target_link_libraries(fuzz_harness PUBLIC ipusim_spec)
# cmake/sanitize.cmake adds this to every program.
add_library(main_stack OBJECT main_stack.cpp)
add_custom_target(fuzzers)

# -fsanitize=fuzzer would link the C++ library ahead of ASan's, which must come first.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.fuzzer-${CMAKE_SYSTEM_PROCESSOR}.a
                OUTPUT_VARIABLE libfuzzer OUTPUT_STRIP_TRAILING_WHITESPACE)

# ipusim_fuzzer(<name> <library>...)
# Without the sanitizers it is only compiled, so that it keeps up with the code and clang-tidy knows it.
function(ipusim_fuzzer name)
  if(IPUSIM_SANITIZE)
    add_executable(fuzz_${name} ${name}.cpp)
    target_link_options(fuzz_${name} PRIVATE LINKER:--wrap=open,--wrap=mmap,--wrap=munmap)
    target_link_libraries(fuzz_${name} PRIVATE ${libfuzzer})
    set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    add_dependencies(fuzzers fuzz_${name})
    file(GLOB found CONFIGURE_DEPENDS found/${name}/*)
    if(found)
      add_dependencies(test_programs fuzz_${name})
      add_test(NAME fuzz.${name} COMMAND fuzz_${name} ${found})
      set_tests_properties(fuzz.${name} PROPERTIES LABELS short)
    endif()
  else()
    add_library(fuzz_${name} OBJECT ${name}.cpp)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE fuzz_harness ${ARGN})
endfunction()

ipusim_fuzzer(elf ipusim_spec)
ipusim_fuzzer(machine ipusim_spec)
ipusim_fuzzer(npy ipusim_runtime)
ipusim_fuzzer(executable ipusim_runtime PkgConfig::xxhash)
ipusim_fuzzer(onnx ipusim_onnx onnx_types)
ipusim_fuzzer(sweep ipusim_sweep)
ipusim_fuzzer(tile ipusim_tlm_bus TBB::tbb)
ipusim_fuzzer(checkpoint ipusim_tlm_bus ipusim_runtime PkgConfig::xxhash TBB::tbb)
ipusim_fuzzer(server ipusim_server TBB::tbb)

target_include_directories(fuzz_executable SYSTEM PRIVATE ${IPUSIM_GENERATED})
target_compile_definitions(fuzz_onnx PRIVATE ONNX_TEST_DATA="${ONNX_TEST_DATA}")
target_compile_definitions(fuzz_sweep PRIVATE SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
