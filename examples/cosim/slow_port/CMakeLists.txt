# An exchange port that moves one byte a clock, with other pins and a transactor of its own.
#   cmake -B build -DCMAKE_PREFIX_PATH="$(ipusim locate cmake)" && cmake --build build
#   ipusim run MODEL.onnx --random-inputs --config machine.yaml
cmake_minimum_required(VERSION 3.22)
project(slow_port CXX)
find_package(ipusim REQUIRED COMPONENTS rtl)

ipusim_add_rtl_plugin(slow_port TOP slow_port SOURCES slow_port.sv TRANSACTOR transactor.cpp)
