# What keeps the build short: which targets are optimised less, how many files are compiled at once, and which headers
# are precompiled.
# Include this after every target exists.
include(${CMAKE_CURRENT_LIST_DIR}/batches.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/precompiled.cmake)

# These only build graphs, or read options and write reports, and -O1 compiles them in two thirds of the time.
# At -O0, their copies of templates would take the place of the optimised ones when linking.
set(front_ends ipusim_front_ends ipusim_onnx)
set(commands ipusim_sweep ipusim_generate ipusim_outcome ipusim_report ipusim_bench)
set(examples digits learn_digits heat embedding feeds replicas runtime-benchmark compiler-benchmark)
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT IPUSIM_SANITIZE)
  # From version 13, GCC's -O2 implies these options on x86-64, and a precompiled header only serves files that agree on them.
  include(CheckCXXCompilerFlag)
  check_cxx_compiler_flag(-munroll-only-small-loops IPUSIM_UNROLLS_SMALL_LOOPS)
  foreach(target ${front_ends} ${commands} ipusim ${examples} ipusim_server ipusim-replay)
    target_compile_options(${target} PRIVATE -O1 "$<$<BOOL:${IPUSIM_UNROLLS_SMALL_LOOPS}>:-munroll-only-small-loops;-mvzeroupper>")
  endforeach()
endif()
# These share precompiled headers with libraries that may go into a Python module. For a program, the property gives -fPIE.
set_target_properties(${commands} PROPERTIES POSITION_INDEPENDENT_CODE ON)
foreach(target ipusim ipusim-replay ${examples})
  target_compile_options(${target} PRIVATE -fPIC)
endforeach()

# The sizes keep each batch under about 15 seconds, which is what a change to one of its files then costs.
ipusim_batch(6 ipusim_support ipusim_spec ipusim_runtime ipusim_profile ipusim_compiler ipusim_core ipusim_rtl ipusim_model
             ipusim_tlm_bus ipusim_onnx ${commands} ipusim)
ipusim_batch(9 ipusim_front_ends ipusim_conformance)
ipusim_batch(4 ipusim_server)
if(IPUSIM_TESTS)
  get_property(tests GLOBAL PROPERTY IPUSIM_TEST_PROGRAMS)
  ipusim_batch(3 test_support ${tests})
endif()

set(graph compiler/graph/graph.hpp compiler/ops/math.hpp)
set(systemc systemc tlm tlm_utils/multi_passthrough_initiator_socket.h tlm_utils/multi_passthrough_target_socket.h
            tlm_utils/simple_initiator_socket.h tlm_utils/simple_target_socket.h)
ipusim_precompile(host TARGETS ipusim_support ipusim_spec ipusim_vfio_user_bus ipusim_runtime ipusim_profile)
ipusim_precompile(compiler HEADERS ${graph} TARGETS ipusim_compiler ipusim_front_ends ipusim_onnx ipusim_bench ${examples})
ipusim_precompile(command HEADERS ${graph} runtime/engine.hpp nlohmann/json.hpp LIBRARIES nlohmann_json::nlohmann_json
                  TARGETS ipusim_sweep ipusim ipusim_generate ipusim_outcome ipusim_report)
ipusim_precompile(core HEADERS random TARGETS ipusim_rtl ipusim_core ipusim-replay ipusim_cosim)
ipusim_precompile(model HEADERS random ${systemc} LIBRARIES PkgConfig::systemc
                  TARGETS ipusim_model ipusim_server ipusim-device ipusim_tlm_bus)
if(IPUSIM_TESTS)
  ipusim_precompile(tests HEADERS random gmock/gmock.h nlohmann/json.hpp ${graph} runtime/engine.hpp
                    LIBRARIES GTest::gmock nlohmann_json::nlohmann_json TARGETS test_support ${tests})
endif()
