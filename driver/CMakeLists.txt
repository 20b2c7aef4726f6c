add_library(ipusim_driver driver.cpp)
target_link_libraries(ipusim_driver PUBLIC ipusim_contract)
target_compile_options(ipusim_driver PRIVATE -ffreestanding -fno-exceptions)

# The buses of a host that runs Linux.
add_library(ipusim_vfio_user_bus kernel_bus.cpp vfio_user_bus.cpp)
target_link_libraries(ipusim_vfio_user_bus PUBLIC ipusim_driver ipusim_spec)
