add_executable(runtime-benchmark runtime.cpp)
target_link_libraries(runtime-benchmark PRIVATE ipusim_compiler)

add_executable(compiler-benchmark compiler.cpp)
target_link_libraries(compiler-benchmark PRIVATE ipusim_compiler)
