# A SystemC platform with its own interconnect, memory and host, and an IPU.
#   cmake -B build -DCMAKE_PREFIX_PATH="$(ipusim locate cmake)" && cmake --build build
#   build/platform
#   build/platform latency=200 waits no_dmi
cmake_minimum_required(VERSION 3.22)
project(platform CXX)
find_package(ipusim REQUIRED COMPONENTS compiler model)

add_executable(platform platform.cpp)
target_link_libraries(platform PRIVATE ipusim::compiler ipusim::tlm_bus)
