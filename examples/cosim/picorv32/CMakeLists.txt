# PicoRV32, as it comes from PyPI, in the place of a tile's supervisor.
#   pip install pythondata-cpu-picorv32
#   cmake -B build -DCMAKE_PREFIX_PATH="$(ipusim locate cmake)" && cmake --build build
#   ipusim run ../../digits/digits.onnx --input images=../../digits/images.npy --config machine.yaml
#   ipusim replay --random core --config machine.yaml
cmake_minimum_required(VERSION 3.22)
project(picorv32 CXX)
find_package(ipusim REQUIRED COMPONENTS rtl)
find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import pythondata_cpu_picorv32 as core; print(core.data_file('picorv32.v'))"
                OUTPUT_VARIABLE installed OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(PICORV32_SOURCE ${installed} CACHE FILEPATH "The core's Verilog")

# RISCV_FORMAL gives it an RVFI port.
set(PICORV32_OPTIONS -DRISCV_FORMAL -GENABLE_PCPI=1 -GENABLE_MUL=1 -GENABLE_DIV=1 -GENABLE_COUNTERS=0 -Wno-lint
    CACHE STRING "Verilator's options")
ipusim_add_rtl_plugin(picorv32 TOP picorv32 SOURCES ${PICORV32_SOURCE} OPTIONS ${PICORV32_OPTIONS})
