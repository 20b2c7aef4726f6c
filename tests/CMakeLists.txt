find_package(GTest REQUIRED)
include(GoogleTest)
find_program(QEMU qemu-riscv32 REQUIRED)
find_program(GDB gdb-multiarch REQUIRED)
find_path(ONNX_TEST_DATA pytorch-converted PATHS /usr/share/libonnx-testdata/data REQUIRED)

# Tests spend their time in the libraries, and optimising them would double the build.
add_compile_options(-O0)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  # It takes any reference that a function returns, such as define_function's, for one into a temporary argument.
  add_compile_options(-Wno-dangling-reference)
endif()

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support ${sources})
target_link_libraries(test_support PUBLIC ipusim_onnx GTest::gmock)
set_source_files_properties(support/places.cpp PROPERTIES COMPILE_DEFINITIONS
  "SOURCE_FOLDER=\"${PROJECT_SOURCE_DIR}\";BIN_FOLDER=\"${CMAKE_RUNTIME_OUTPUT_DIRECTORY}\";TILE_CXX=\"${TILE_CXX}\";QEMU=\"${QEMU}\";ONNX_TEST_DATA=\"${ONNX_TEST_DATA}\"")

# A test fails if this is in its output, where a private device or an example reports it, whatever its status.
set(no_internal_error FAIL_REGULAR_EXPRESSION "internal error while")

add_custom_target(test_programs)
add_subdirectory(fuzz)

# ipusim_tests(<folder> <library>...)
# Each case runs in a process of its own, as SystemC needs. Suites whose names end in "Long" get that label.
function(ipusim_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE test_support ${ARGN})
  set_property(GLOBAL APPEND PROPERTY IPUSIM_TEST_PROGRAMS ${folder}_tests)
  add_dependencies(${folder}_tests ipusim)
  add_dependencies(test_programs ${folder}_tests)
  set_target_properties(${folder}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  set(common TEST_PREFIX ${folder}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
  gtest_discover_tests(${folder}_tests ${common} TEST_FILTER "-*Long.*"
                       PROPERTIES LABELS short TIMEOUT 300 ${no_internal_error})
  gtest_discover_tests(${folder}_tests ${common} TEST_FILTER "*Long.*"
                       PROPERTIES LABELS long TIMEOUT 900 ${no_internal_error})
endfunction()

ipusim_tests(spec GTest::gtest_main)
ipusim_tests(sim ipusim_conformance)
ipusim_tests(driver GTest::gtest_main nlohmann_json::nlohmann_json)
ipusim_tests(runtime GTest::gtest_main ipusim_profile)
ipusim_tests(compiler GTest::gtest_main onnx_types)
ipusim_tests(tools GTest::gtest_main ipusim_bench onnx_types nlohmann_json::nlohmann_json)

# The compiler's tests use every vertex of the firmware, so with the checks on they show that it is sound. The test that
# is left out times a vertex on memory that it never writes.
add_test(NAME compiler.checked COMMAND compiler_tests --gtest_filter=-*Long.*:VectorCycles.TheEstimate*)
set_tests_properties(compiler.checked PROPERTIES LABELS long TIMEOUT 900 ENVIRONMENT IPUSIM_CHECK=1 ${no_internal_error})

ipusim_tests(rtl GTest::gtest_main nlohmann_json::nlohmann_json)
target_compile_definitions(rtl_tests PRIVATE PLUGIN_FOLDER="${CMAKE_CURRENT_BINARY_DIR}/rtl")
add_subdirectory(rtl)

# ipusim_example_test(<target> <expected output> <argument>...)
function(ipusim_example_test target expected)
  add_test(NAME examples.${target} COMMAND ${target} ${ARGN})
  set_tests_properties(examples.${target} PROPERTIES LABELS examples PASS_REGULAR_EXPRESSION "${expected}" TIMEOUT 300
                       ${no_internal_error})
endfunction()

ipusim_example_test(digits "accuracy +(9[5-9]|100)%.*simulated time.*exchange" ${PROJECT_SOURCE_DIR}/examples/digits)
set(trained "test accuracy (9[5-9]|100)%[^\n]*\n")
set(alike " +weights within [0-9.]+e-0[5-9] [^\n]*\n")
ipusim_example_test(learn_digits "^one chip +${trained}four replicas +${trained}${alike}pipeline +${trained}${alike}"
                    ${PROJECT_SOURCE_DIR}/examples/digits)
set(solved "has the centre, at 6[0-9.]+ degrees\n. chips: [0-9]+ cycles, within [0-9.]+e-0[5-9] [^\n]*\n")
ipusim_example_test(heat "^tile 0:8 ${solved}tile 2:0 ${solved}" ${PROJECT_SOURCE_DIR}/examples/heat/stencil.codelet)
set_tests_properties(examples.heat PROPERTIES ENVIRONMENT IPUSIM_CACHE=${CMAKE_CURRENT_BINARY_DIR}/cache)
ipusim_example_test(feeds "^totals: 1 11 12 22 23\n")
ipusim_example_test(embedding "^rows start with: -2 0.5 0.5\n")
ipusim_example_test(replicas "^pairs: 3 3 7 7\nall: 10 10 10 10\n")

add_test(NAME examples.compile COMMAND ipusim compile ${ONNX_TEST_DATA}/node/test_add/model.onnx -o add.ipux)
set_tests_properties(examples.compile PROPERTIES LABELS examples FIXTURES_SETUP executable)
ipusim_example_test(embed "^sum .240 bytes.: 0 2 4 6 8 10\n[0-9]+ cycles" add.ipux)
set_tests_properties(examples.embed PROPERTIES FIXTURES_REQUIRED executable)

find_program(CHROMIUM NAMES chromium chromium-browser REQUIRED)
set_source_files_properties(tools/report_test.cpp PROPERTIES COMPILE_DEFINITIONS CHROMIUM="${CHROMIUM}")
target_link_libraries(tools_tests PRIVATE ipusim_outcome ipusim_sweep onnx_types)

add_subdirectory(compatibility)

if(IPUSIM_PYTHON)
  add_subdirectory(cosim)
  add_subdirectory(guest)
  file(GLOB files CONFIGURE_DEPENDS python/test_*.py)
  foreach(file ${files})
    get_filename_component(name ${file} NAME_WE)
    add_test(NAME python.${name} COMMAND ${Python_EXECUTABLE} -m pytest --quiet -p no:cacheprovider ${file})
    set_tests_properties(python.${name} PROPERTIES LABELS long TIMEOUT 900 SKIP_RETURN_CODE 77)
  endforeach()
  # Each of its pages has a time limit of its own.
  set_tests_properties(python.test_manual PROPERTIES TIMEOUT 14400)
  # The longest start first, so that no core is idle at the end.
  set_tests_properties(python.test_manual python.test_ranks python.test_operator_samples PROPERTIES COST 1000)
endif()

add_test(NAME examples.packages
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tools/packages ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
set_tests_properties(examples.packages PROPERTIES LABELS examples TIMEOUT 900 ${no_internal_error})
