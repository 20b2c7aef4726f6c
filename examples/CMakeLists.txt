add_executable(digits digits/classify.cpp)
target_link_libraries(digits PRIVATE ipusim_onnx)

foreach(example embedding feeds replicas)
  add_executable(${example} runtime/${example}.cpp)
  target_link_libraries(${example} PRIVATE ipusim_compiler)
endforeach()

add_executable(embed runtime/embed.c)
target_link_libraries(embed PRIVATE ipusim_runtime)

add_executable(learn_digits digits/learn.cpp)
target_link_libraries(learn_digits PRIVATE ipusim_compiler)

add_executable(heat heat/heat.cpp)
target_link_libraries(heat PRIVATE ipusim_compiler)
