# The freestanding part of the contract: headers only, also used by the driver and the firmware.
add_library(ipusim_contract INTERFACE)
target_include_directories(ipusim_contract INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)

add_library(ipusim_spec
  elf_file.cpp
  error.cpp
  files.cpp
  internal_error.cpp
  management.cpp
  share.cpp
  suggestion.cpp
  yaml_document.cpp
  machine/injected_fault.cpp
  machine/keys.cpp
  machine/quantity.cpp
  machine/reader.cpp
  machine/rtl_keys.cpp
  machine/setup_keys.cpp
  vfio_user/channel.cpp)
target_link_libraries(ipusim_spec PUBLIC ipusim_contract fmt::fmt PRIVATE Boost::headers PkgConfig::libelf PkgConfig::yaml)

file(GLOB machines CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/*.yaml)
ipusim_embed(ipusim_spec shipped_machines ${machines})
