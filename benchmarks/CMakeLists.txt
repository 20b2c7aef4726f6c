add_executable(runtime-benchmark runtime.cpp)
target_link_libraries(runtime-benchmark PRIVATE ipusim_compiler)
