# The freestanding part of the contract: headers only, also used by the driver and the firmware.
add_library(ipusim_contract INTERFACE)
target_include_directories(ipusim_contract INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(ipusim_spec ${sources})
target_link_libraries(ipusim_spec PUBLIC ipusim_support PRIVATE Boost::headers PkgConfig::yaml PkgConfig::zstd)

file(GLOB machines CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/*.yaml)
ipusim_embed(ipusim_spec shipped_machines ${machines})
