add_library(ipusim_driver driver.cpp)
target_link_libraries(ipusim_driver PUBLIC ipusim_contract)
target_compile_options(ipusim_driver PRIVATE -ffreestanding -fno-exceptions)

add_library(ipusim_vfio_user_bus vfio_user_bus.cpp)
target_link_libraries(ipusim_vfio_user_bus PUBLIC ipusim_driver ipusim_spec)
