# A user's project, which build_release puts beside a release's examples. It has them all, so that Verilator's runtime is
# built once.
cmake_minimum_required(VERSION 3.22)
project(released C CXX)

# As the last option, this also overrides the level that the package asks for in Verilated code.
string(APPEND CMAKE_CXX_COMPILE_OBJECT " -O0")

# These come first, so that each sees only the components that it asks for. Their machine files look in build/.
foreach(example slow_port peripheral platform)
  add_subdirectory(examples/cosim/${example} ${CMAKE_CURRENT_SOURCE_DIR}/examples/cosim/${example}/build)
endforeach()

find_package(ipusim REQUIRED)

function(add_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

add_program(digits examples/digits/classify.cpp ipusim::onnx)
add_program(learn_digits examples/digits/learn.cpp ipusim::compiler)
add_program(heat examples/heat/heat.cpp ipusim::compiler)
foreach(example embedding feeds replicas)
  add_program(${example} examples/runtime/${example}.cpp ipusim::compiler)
endforeach()
add_program(embed examples/runtime/embed.c ipusim::runtime)

add_library(plugin MODULE examples/driver/plugin.c)
target_include_directories(plugin PRIVATE ${IPUSIM_INCLUDE_DIR})

add_program(manual manual.cpp ipusim::onnx ipusim::profile ipusim::tlm_bus)
