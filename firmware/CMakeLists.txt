set(IPUSIM_TILE_FLAGS
    --target=riscv32 -march=rv32imf_zfh -mabi=ilp32f -mno-relax -std=c++20 -O2 -ffreestanding -nostdlib -fuse-ld=lld
    -fno-exceptions -fno-rtti -fno-strict-aliasing -msmall-data-limit=0 
    CACHE INTERNAL "How code is compiled for a tile")

file(GLOB tile_headers CONFIGURE_DEPENDS *.hpp ../spec/isa/*.hpp ../spec/formats.hpp ../spec/program_abi.hpp)

# ipusim_tile_program(<elf> SOURCES <file>... [OPTIONS <flag>...] [DEPENDS <file>...])
function(ipusim_tile_program elf)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;OPTIONS;DEPENDS")
  add_custom_command(
    OUTPUT ${elf}
    COMMAND ${TILE_CXX} ${IPUSIM_TILE_FLAGS} -Wall -Wextra -Werror -I${PROJECT_SOURCE_DIR}
            ${arg_OPTIONS} ${arg_SOURCES} -o ${elf}
    DEPENDS ${arg_SOURCES} ${arg_DEPENDS} ${IPUSIM_TILE_HEADERS}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    VERBATIM)
endfunction()
set(IPUSIM_TILE_HEADERS ${tile_headers} CACHE INTERNAL "")

set(elf ${CMAKE_CURRENT_BINARY_DIR}/tile.elf)
ipusim_tile_program(${elf}
  SOURCES boot.cpp memory.cpp supervisor.cpp vertices.cpp
  OPTIONS -g -fdebug-compilation-dir=firmware -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.. -Wl,-T,tile.ld,--nmagic
  DEPENDS tile.ld)

# The built firmware, as data for the compiler to put in executables.
add_library(ipusim_firmware)
target_link_libraries(ipusim_firmware PRIVATE ipusim_contract)
ipusim_embed(ipusim_firmware firmware_images ${elf})

# And its sources, which are built again with a user's codelets.
file(GLOB sources CONFIGURE_DEPENDS *.cpp tile.ld library/*)
ipusim_embed(ipusim_firmware firmware_sources BASE ${PROJECT_SOURCE_DIR} ${sources} ${tile_headers})

set(elf ${CMAKE_CURRENT_BINARY_DIR}/board.elf)
file(GLOB board_headers CONFIGURE_DEPENDS board/*.hpp ../spec/registers/*.hpp ../spec/mailbox.hpp)
ipusim_tile_program(${elf} SOURCES board/controller.cpp memory.cpp
  OPTIONS -g -fdebug-compilation-dir=firmware -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.. -Wl,-e,boot DEPENDS ${board_headers})
add_library(ipusim_board_firmware)
target_link_libraries(ipusim_board_firmware PRIVATE ipusim_contract)
ipusim_embed(ipusim_board_firmware board_firmware_images ${elf})
