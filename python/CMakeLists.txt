execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS ${sources})
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(_core PRIVATE ipusim_onnx ipusim_profile PkgConfig::xxhash ${CMAKE_DL_LIBS})
# Modules of one nanobind domain share their translators of exceptions, and this one's takes every std::exception.
set(definitions NB_DOMAIN=ipusim IPUSIM_VERSION="${PROJECT_VERSION}")

# A checkout's package is used where it is, so the module and its types go there.
set(package ${CMAKE_CURRENT_SOURCE_DIR}/ipusim)
file(RELATIVE_PATH programs ${package} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
if(SKBUILD)
  set(programs ${CMAKE_INSTALL_BINDIR})
  set(package ${CMAKE_CURRENT_BINARY_DIR}/ipusim)
  install(TARGETS _core LIBRARY DESTINATION .)
  install(DIRECTORY ${package}/_core DESTINATION .)
endif()
set_source_files_properties(bindings/module.cpp PROPERTIES COMPILE_DEFINITIONS "${definitions};IPUSIM_PROGRAMS=\"${programs}\"")
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} IPUSIM_INSTALLED ON)
add_custom_command(
  TARGET _core POST_BUILD
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/bindings/write_types.py $<TARGET_FILE:_core> ${package}/_core
  VERBATIM)
