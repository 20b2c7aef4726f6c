file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ipusim_generate ${sources})
target_link_libraries(ipusim_generate PUBLIC ipusim_onnx PRIVATE onnx_types)
