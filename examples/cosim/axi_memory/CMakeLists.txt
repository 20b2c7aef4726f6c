# Two memories for a model's remote weights: one on AXI4 with bursts, and one on AXI4-Lite that breaks a rule.
#   cmake -B build -DCMAKE_PREFIX_PATH="$(ipusim locate cmake)" && cmake --build build
#   ipusim run model.onnx --random-inputs --weights remote --config bursts.yaml
#   ipusim replay --random streaming_memory --stall 30 --config bursts.yaml
cmake_minimum_required(VERSION 3.22)
project(axi_memory CXX)
find_package(ipusim REQUIRED COMPONENTS rtl)

ipusim_add_rtl_plugin(burst_memory TOP burst_memory SOURCES burst_memory.sv)
ipusim_add_rtl_plugin(same_clock_ram TOP same_clock_ram SOURCES same_clock_ram.sv)
