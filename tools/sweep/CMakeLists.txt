file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ipusim_sweep ${sources})
target_link_libraries(ipusim_sweep
  PUBLIC ipusim_generate
  PRIVATE ipusim_report onnx_types nlohmann_json::nlohmann_json PkgConfig::yaml Threads::Threads)
