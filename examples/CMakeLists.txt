add_executable(digits digits/classify.cpp)
target_link_libraries(digits PRIVATE ipusim_onnx)
