add_executable(ipusim-replay main.cpp random_program.cpp random_requests.cpp)
target_link_libraries(ipusim-replay PRIVATE ipusim_outcome ipusim_rtl nlohmann_json::nlohmann_json)
