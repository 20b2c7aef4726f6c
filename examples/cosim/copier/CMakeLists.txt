# A peripheral that copies tile memory through its manager port, and then interrupts the tile. It has two clocks.
# The tile's program needs clang and lld.
#   cmake -B build -DCMAKE_PREFIX_PATH="$(ipusim locate cmake)" && cmake --build build
#   ipusim exec build/copy.elf --config machine.yaml
cmake_minimum_required(VERSION 3.22)
project(copier CXX)
find_package(ipusim REQUIRED COMPONENTS rtl)
find_program(CLANG clang REQUIRED)

ipusim_add_rtl_plugin(copier TOP copier SOURCES copier.sv)

add_custom_command(
  OUTPUT copy.elf
  COMMAND ${CLANG} --target=riscv32 -march=rv32im -mno-relax -fuse-ld=lld -nostdlib ${CMAKE_CURRENT_SOURCE_DIR}/copy.S -o copy.elf
  DEPENDS copy.S)
add_custom_target(copy_program ALL DEPENDS copy.elf)
