add_library(ipusim_tlm_bus platform_bus.cpp tlm_bus.cpp)
target_link_libraries(ipusim_tlm_bus PUBLIC ipusim_driver ipusim_model)

# Other simulators load this, so it exports only its C functions.
add_library(ipusim_cosim SHARED c/bridge.cpp c/no_translator.cpp c/tile.cpp)
target_link_libraries(ipusim_cosim PRIVATE ipusim_core)
target_link_options(ipusim_cosim PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/c/exports.map)
# As in an installation, it is in the folder lib beside that of the commands.
set_target_properties(ipusim_cosim PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
