# This folder is part of ipusim's build, and also a project of its own:
#   cmake -S examples -B build -DCMAKE_PREFIX_PATH="$(ipusim locate cmake)" && cmake --build build
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.22)
  project(ipusim_examples C CXX)
  find_package(ipusim REQUIRED COMPONENTS compiler)
endif()

add_executable(digits digits/classify.cpp)
target_link_libraries(digits PRIVATE ipusim::onnx)

foreach(example embedding feeds replicas)
  add_executable(${example} runtime/${example}.cpp)
  target_link_libraries(${example} PRIVATE ipusim::compiler)
endforeach()

add_executable(embed runtime/embed.c)
target_link_libraries(embed PRIVATE ipusim::runtime)

add_executable(learn_digits digits/learn.cpp)
target_link_libraries(learn_digits PRIVATE ipusim::compiler)

add_executable(heat heat/heat.cpp)
target_link_libraries(heat PRIVATE ipusim::compiler)

if(PROJECT_NAME STREQUAL ipusim_examples)
  return()
endif()

# The projects of cosim/ are built against the installed package. Here they are only compiled, for the linters.
add_library(cosim_examples OBJECT cosim/peripheral/checksum.cpp cosim/platform/platform.cpp cosim/slow_port/transactor.cpp)
add_library(cosim_vector_example OBJECT cosim/vector_unit/transactor.cpp)
target_link_libraries(cosim_vector_example PRIVATE ipusim_contract)
target_link_libraries(cosim_examples PRIVATE ipusim_compiler ipusim_tlm_bus)
target_compile_options(cosim_examples PRIVATE -O0)
