add_library(ipusim_designs SHARED)
file(GLOB amp CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} designs/ipu_amp*.sv)
ipusim_add_design(ipusim_designs ipusim_shipped_sync TOP ipu_sync SOURCES designs/ipu_sync.sv VERSION 2)
ipusim_add_design(ipusim_designs ipusim_shipped_exchange TOP ipu_exchange_port SOURCES designs/ipu_exchange_port.sv
                  VERSION 2)
ipusim_add_design(ipusim_designs ipusim_shipped_amp TOP ipu_amp SOURCES ${amp} VERSION 2 OPTIONS --trace-depth 3)
ipusim_add_design(ipusim_designs ipusim_shipped_vector TOP ipu_vector VERSION 3 OPTIONS --trace-depth 2
                  SOURCES designs/ipu_vector.sv designs/ipu_vector_lane.sv designs/ipu_amp_adder.sv
                          designs/ipu_amp_multiplier.sv)

# The transactors, and all that runs and checks them: plain C++.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ipusim_rtl ${sources})
# It uses templates that the blocks' files specialise, so it cannot come before one of them in a batch.
set_source_files_properties(instances.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(ipusim_rtl PUBLIC ipusim_core PRIVATE ipusim_designs nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
