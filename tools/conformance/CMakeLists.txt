set(elf ${CMAKE_CURRENT_BINARY_DIR}/exerciser.elf)
ipusim_tile_program(${elf}
  SOURCES tile/exerciser.cpp ${PROJECT_SOURCE_DIR}/firmware/memory.cpp
  OPTIONS -Wl,-T,${PROJECT_SOURCE_DIR}/firmware/tile.ld,--nmagic
  DEPENDS exerciser.hpp)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
add_library(ipusim_conformance ${sources})
target_link_libraries(ipusim_conformance
  PUBLIC ipusim_runtime ipusim_tlm_bus nlohmann_json::nlohmann_json
  PRIVATE ipusim_report ${CMAKE_DL_LIBS})
ipusim_embed(ipusim_conformance exerciser_images ${elf})

add_executable(ipusim-conformance main.cpp)
target_link_libraries(ipusim-conformance PRIVATE ipusim_conformance ipusim_outcome TBB::tbb)

# The suite spends its time in the device.
target_compile_options(ipusim_conformance PRIVATE -O0)
target_compile_options(ipusim-conformance PRIVATE -O0)
