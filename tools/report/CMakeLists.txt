file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ipusim_report ${sources})
target_link_libraries(ipusim_report PUBLIC ipusim_spec PRIVATE Boost::headers nlohmann_json::nlohmann_json)

file(GLOB page CONFIGURE_DEPENDS page/*)
ipusim_embed(ipusim_report report_sources BASE ${CMAKE_CURRENT_SOURCE_DIR}/page ${page})
