set(schema ${IPUSIM_GENERATED}/executable_generated.h)
add_custom_command(
  OUTPUT ${schema}
  COMMAND ${FLATC} --cpp --scoped-enums -o ${IPUSIM_GENERATED} ${CMAKE_CURRENT_SOURCE_DIR}/executable/executable.fbs
  DEPENDS executable/executable.fbs
  VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(FILTER sources EXCLUDE REGEX "^(profile|ranks/mpi)/")
add_library(ipusim_runtime ${schema} ${sources})
target_include_directories(ipusim_runtime SYSTEM PRIVATE ${IPUSIM_GENERATED})
target_link_libraries(ipusim_runtime
  PUBLIC ipusim_spec ipusim_driver Boost::headers Threads::Threads
  PRIVATE ipusim_vfio_user_bus nlohmann_json::nlohmann_json PkgConfig::libdw PkgConfig::libelf PkgConfig::xxhash ${CMAKE_DL_LIBS})

# A program that links the library from this build folder is told where the device is, unless it has the property
# IPUSIM_INSTALLED. The installed package does the same for its own device.
file(CONFIGURE OUTPUT ${IPUSIM_GENERATED}/built_device.c CONTENT
     "__attribute__((weak)) const char* ipusim_installed_device(void) { return \"${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/ipusim-device\"; }\n")
add_library(ipusim_built_device OBJECT ${IPUSIM_GENERATED}/built_device.c)
set_target_properties(ipusim_built_device PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(ipusim_runtime INTERFACE
  "$<BUILD_INTERFACE:$<$<NOT:$<BOOL:$<TARGET_PROPERTY:IPUSIM_INSTALLED>>>:$<TARGET_OBJECTS:ipusim_built_device>>>")
add_dependencies(ipusim_runtime ipusim-device ipusim_built_device)

file(GLOB sources CONFIGURE_DEPENDS profile/*.cpp)
add_library(ipusim_profile ${sources})
target_link_libraries(ipusim_profile PUBLIC ipusim_runtime PRIVATE nlohmann_json::nlohmann_json)

# Loaded only under mpirun, from this place relative to the device's program.
find_package(MPI QUIET COMPONENTS C)
if(MPI_C_FOUND)
  add_library(ipusim_mpi MODULE ranks/mpi/messenger.cpp)
  target_link_libraries(ipusim_mpi PRIVATE ipusim_contract MPI::MPI_C)
  target_compile_definitions(ipusim_mpi PRIVATE OMPI_SKIP_MPICXX)
  set_target_properties(ipusim_mpi PROPERTIES PREFIX "" OUTPUT_NAME mpi
                                              LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/../lib/ipusim)
  add_dependencies(ipusim_runtime ipusim_mpi)
endif()
