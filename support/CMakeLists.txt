file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ipusim_support ${sources})
target_link_libraries(ipusim_support
  PUBLIC ipusim_contract fmt::fmt
  PRIVATE Boost::headers PkgConfig::libelf PkgConfig::yaml Threads::Threads)
