file(GLOB sources CONFIGURE_DEPENDS compile.cpp graph/*.cpp passes/*.cpp lower/*.cpp tile/*.cpp)
add_library(ipusim_compiler ${sources})
target_link_libraries(ipusim_compiler PUBLIC ipusim_runtime PRIVATE ipusim_firmware TBB::tbb)

file(GLOB sources CONFIGURE_DEPENDS onnx/*.cpp)
add_library(ipusim_onnx ${sources})
target_link_libraries(ipusim_onnx PUBLIC ipusim_compiler PRIVATE onnx_types)
