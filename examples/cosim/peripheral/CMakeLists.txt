# A CRC-32 unit on AXI4-Lite, used from a vertex.
#   cmake -B build -DCMAKE_PREFIX_PATH="$(ipusim locate cmake)" && cmake --build build
#   build/checksum machine.yaml checksum.codelet
cmake_minimum_required(VERSION 3.22)
project(peripheral CXX)
find_package(ipusim REQUIRED COMPONENTS rtl compiler)

ipusim_add_rtl_plugin(crc32 TOP crc32 SOURCES crc32.sv)

add_executable(checksum checksum.cpp)
target_link_libraries(checksum PRIVATE ipusim::compiler)
