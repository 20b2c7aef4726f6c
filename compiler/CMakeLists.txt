# These only add nodes to a graph. They are a target of their own so that they can be optimised less.
file(GLOB front_ends CONFIGURE_DEPENDS ops/*.cpp gradient/*.cpp inplace/*.cpp training/*.cpp)
add_library(ipusim_front_ends OBJECT ${front_ends})
target_link_libraries(ipusim_front_ends PRIVATE ipusim_runtime)
target_compile_options(ipusim_front_ends PRIVATE -fno-semantic-interposition)
set_target_properties(ipusim_front_ends PROPERTIES POSITION_INDEPENDENT_CODE ON)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB onnx CONFIGURE_DEPENDS onnx/*.cpp)
list(REMOVE_ITEM sources ${front_ends} ${onnx})
add_library(ipusim_compiler ${sources} $<TARGET_OBJECTS:ipusim_front_ends>)
target_link_libraries(ipusim_compiler PUBLIC ipusim_runtime PRIVATE ipusim_firmware PkgConfig::xxhash TBB::tbb)
list(JOIN IPUSIM_TILE_FLAGS " " flags)
set_source_files_properties(tile_api/codelets.cpp PROPERTIES COMPILE_DEFINITIONS IPUSIM_TILE_FLAGS="${flags}")

# The cache's keys include a hash of everything that decides what an executable holds.
file(GLOB deciding CONFIGURE_DEPENDS *.?pp */*.?pp ../firmware/*.* ../firmware/library/* ../spec/*.hpp ../spec/isa/*)
list(TRANSFORM deciding REPLACE "^${PROJECT_SOURCE_DIR}/" "" OUTPUT_VARIABLE relative)
add_custom_command(
  OUTPUT ${IPUSIM_GENERATED}/sources.txt
  COMMAND ${CMAKE_COMMAND} -E sha256sum ${relative} > ${IPUSIM_GENERATED}/sources.txt
  DEPENDS ${deciding}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Hashing the compiler's sources")
ipusim_embed(ipusim_compiler source_hashes ${IPUSIM_GENERATED}/sources.txt)

add_library(ipusim_onnx ${onnx})
target_link_libraries(ipusim_onnx PUBLIC ipusim_compiler PRIVATE onnx_types)
