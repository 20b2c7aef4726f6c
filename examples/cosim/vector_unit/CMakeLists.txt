# A vector unit of one's own, which does only sums of floats. The model does every other operation.
#   cmake -B build -DCMAKE_PREFIX_PATH="$(ipusim locate cmake)" && cmake --build build
#   ipusim run ../../digits/digits.onnx --input images=../../digits/images.npy --config machine.yaml
#   ipusim replay --random vector --config machine.yaml
cmake_minimum_required(VERSION 3.22)
project(vector_unit CXX)
find_package(ipusim REQUIRED COMPONENTS rtl)

# It takes its lane from the shipped design.
ipusim_add_rtl_plugin(adder TOP adder SOURCES adder.sv VERSION 3 TRANSACTOR transactor.cpp
                      OPTIONS -y ${IPUSIM_INCLUDE_DIR}/sim/rtl/designs)
