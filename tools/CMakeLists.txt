file(GLOB sources CONFIGURE_DEPENDS bench/*.cpp)
add_library(ipusim_bench ${sources})
target_link_libraries(ipusim_bench PUBLIC ipusim_compiler ipusim_generate)
ipusim_embed(ipusim_bench silicon_measurements ${CMAKE_CURRENT_SOURCE_DIR}/bench/silicon.csv)
ipusim_embed(ipusim_bench network_measurements ${CMAKE_CURRENT_SOURCE_DIR}/bench/networks.csv)

file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(ipusim ${sources})
target_link_libraries(ipusim PRIVATE ipusim_bench ipusim_board_firmware ipusim_onnx ipusim_profile CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(cli/arguments.cpp PROPERTIES COMPILE_DEFINITIONS IPUSIM_VERSION="${PROJECT_VERSION}")

# It is slow to compile, and seldom changes.
set_source_files_properties(cli/parser.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_subdirectory(generate)
add_subdirectory(outcome)
add_subdirectory(report)
add_subdirectory(sweep)
target_link_libraries(ipusim PRIVATE ipusim_outcome ipusim_report ipusim_sweep)

add_subdirectory(conformance)
add_dependencies(ipusim ipusim-conformance)

add_subdirectory(replay)
add_dependencies(ipusim ipusim-replay ipusim_cosim)
