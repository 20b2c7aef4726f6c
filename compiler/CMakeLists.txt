file(GLOB sources CONFIGURE_DEPENDS *.cpp graph/*.cpp gradient/*.cpp ir/*.cpp passes/*.cpp lower/*.cpp tile/*.cpp
     tile_api/*.cpp training/*.cpp)
add_library(ipusim_compiler ${sources})
target_link_libraries(ipusim_compiler PUBLIC ipusim_runtime PRIVATE ipusim_firmware PkgConfig::xxhash TBB::tbb)
list(JOIN IPUSIM_TILE_FLAGS " " flags)
set_source_files_properties(tile_api/codelets.cpp PROPERTIES COMPILE_DEFINITIONS IPUSIM_TILE_FLAGS="${flags}")

# The cache's keys include a hash of everything that decides what an executable holds.
file(GLOB deciding CONFIGURE_DEPENDS *.?pp graph/* passes/* lower/* tile/* ../firmware/*.* ../spec/*.hpp ../spec/isa/*)
list(TRANSFORM deciding REPLACE "^${PROJECT_SOURCE_DIR}/" "" OUTPUT_VARIABLE relative)
add_custom_command(
  OUTPUT ${IPUSIM_GENERATED}/sources.txt
  COMMAND ${CMAKE_COMMAND} -E sha256sum ${relative} > ${IPUSIM_GENERATED}/sources.txt
  DEPENDS ${deciding}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Hashing the compiler's sources")
ipusim_embed(ipusim_compiler source_hashes ${IPUSIM_GENERATED}/sources.txt)

file(GLOB sources CONFIGURE_DEPENDS onnx/*.cpp)
add_library(ipusim_onnx ${sources})
target_link_libraries(ipusim_onnx PUBLIC ipusim_compiler PRIVATE onnx_types)
