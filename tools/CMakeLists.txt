file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(ipusim ${sources})
target_link_libraries(ipusim PRIVATE ipusim_onnx CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(cli/arguments.cpp PROPERTIES COMPILE_DEFINITIONS IPUSIM_VERSION="${PROJECT_VERSION}")
