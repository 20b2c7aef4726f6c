# Two SystemVerilog test benches that use ipusim through DPI-C. Verilator stands here for any simulator.
#   cmake -B build -DCMAKE_PREFIX_PATH="$(ipusim locate cmake)" && cmake --build build
#   build/step_tile +program=program.elf
#   build/serve_counter & ipusim exec program.elf --config machine.yaml
cmake_minimum_required(VERSION 3.22)
project(dpi CXX)
find_package(ipusim REQUIRED COMPONENTS cosim)
find_program(VERILATOR verilator REQUIRED)

foreach(bench step_tile serve_counter)
  set(sources ${IPUSIM_INCLUDE_DIR}/cosim/c/ipusim_cosim.sv ${CMAKE_CURRENT_SOURCE_DIR}/${bench}.sv)
  add_custom_command(
    OUTPUT ${bench}
    COMMAND ${VERILATOR} --binary --top-module ${bench} --Mdir ${bench}.verilated -o ../${bench} ${sources}
            $<TARGET_FILE:ipusim::cosim> -LDFLAGS -Wl,-rpath,$<TARGET_FILE_DIR:ipusim::cosim>
    DEPENDS ${sources})
  add_custom_target(${bench}_bench ALL DEPENDS ${bench})
endforeach()
