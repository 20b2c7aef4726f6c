# The blocks' transactions, the core and its units: plain C++.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS blocks/*.cpp core/*.cpp units/*.cpp)
# So are the models of the sync and the exchange port, which `ipusim replay` needs without SystemC.
set(plain_models chip/barrier.cpp chip/exchange_port_model.cpp)
add_library(ipusim_core ${sources} ${plain_models})
target_link_libraries(ipusim_core PUBLIC ipusim_spec Boost::headers hwy::hwy PRIVATE asmjit::asmjit PkgConfig::xxhash)
# Without fused multiply-add in hardware, these sets would be no quicker than the portable one.
target_compile_definitions(ipusim_core PUBLIC "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

# Virtual machines often predict no indirect jump at all, and these files' switches have only a few common cases.
set_source_files_properties(core/tile_core.cpp units/conversion.cpp units/matrix_kernels.cpp units/vector_unit.cpp
                            PROPERTIES COMPILE_FLAGS -fno-jump-tables)

# Highway includes each of these again for every instruction set. The interpreter's inlining is tuned for a file of its own.
set_source_files_properties(units/matrix_kernels.cpp units/vector_kernels.cpp core/interpreter.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_subdirectory(rtl)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     *.cpp base/*.cpp board/*.cpp chip/*.cpp debug/*.cpp host_link/*.cpp links/*.cpp schedule/*.cpp)
list(REMOVE_ITEM sources ${plain_models})
add_library(ipusim_model ${sources})
target_link_libraries(ipusim_model
  PUBLIC ipusim_rtl PkgConfig::systemc Boost::headers
  PRIVATE ipusim_board_firmware TBB::tbb PkgConfig::xxhash)

file(GLOB sources CONFIGURE_DEPENDS server/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
add_library(ipusim_server ${sources})
target_link_libraries(ipusim_server PUBLIC ipusim_model nlohmann_json::nlohmann_json)

add_executable(ipusim-device server/main.cpp)
target_link_libraries(ipusim-device PRIVATE ipusim_server TBB::tbb)
