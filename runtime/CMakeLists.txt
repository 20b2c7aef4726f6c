set(schema ${IPUSIM_GENERATED}/executable_generated.h)
add_custom_command(
  OUTPUT ${schema}
  COMMAND ${FLATC} --cpp --scoped-enums -o ${IPUSIM_GENERATED} ${CMAKE_CURRENT_SOURCE_DIR}/executable.fbs
  DEPENDS executable.fbs
  VERBATIM)

add_library(ipusim_runtime
  ${schema}
  bare_program.cpp
  board.cpp
  c/ipusim.cpp
  comparison.cpp
  console.cpp
  device.cpp
  device_pool.cpp
  device_process.cpp
  dma_queue.cpp
  engine.cpp
  executable.cpp
  executable_reader.cpp
  executable_writer.cpp
  fault_report.cpp
  infeed_queue.cpp
  job.cpp
  link_relay.cpp
  loader.cpp
  management_client.cpp
  model_session.cpp
  npy_file.cpp
  outfeed_queue.cpp
  remote_buffers.cpp
  stream.cpp
  stream_pump.cpp
  tensor.cpp)
target_include_directories(ipusim_runtime SYSTEM PRIVATE ${IPUSIM_GENERATED})
target_link_libraries(ipusim_runtime
  PUBLIC ipusim_spec ipusim_driver Boost::headers Threads::Threads
  PRIVATE ipusim_vfio_user_bus nlohmann_json::nlohmann_json PkgConfig::xxhash ${CMAKE_DL_LIBS})
set_source_files_properties(device_process.cpp PROPERTIES
  COMPILE_DEFINITIONS IPUSIM_BUILT_DEVICE="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/ipusim-device")
add_dependencies(ipusim_runtime ipusim-device)

add_library(ipusim_profile profile/profile.cpp profile/profiler.cpp profile/trace_collector.cpp)
target_link_libraries(ipusim_profile PUBLIC ipusim_runtime PRIVATE nlohmann_json::nlohmann_json)

# Loaded only under mpirun, from this place relative to the device's program.
find_package(MPI QUIET COMPONENTS C)
if(MPI_C_FOUND)
  add_library(ipusim_mpi MODULE mpi/messenger.cpp)
  target_link_libraries(ipusim_mpi PRIVATE ipusim_contract MPI::MPI_C)
  target_compile_definitions(ipusim_mpi PRIVATE OMPI_SKIP_MPICXX)
  set_target_properties(ipusim_mpi PROPERTIES PREFIX "" OUTPUT_NAME mpi
                                              LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/../lib/ipusim)
  add_dependencies(ipusim_runtime ipusim_mpi)
endif()
