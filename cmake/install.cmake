# What `cmake --install` puts in place: the commands, and a package for find_package(ipusim).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ipusim)
set(header_folder ${CMAKE_INSTALL_INCLUDEDIR}/ipusim)

# ipusim_component(<name> <library>...)
# The library ipusim_X is ipusim::X, in the package and for add_subdirectory alike.
function(ipusim_component name)
  foreach(library ${ARGN})
    string(REGEX REPLACE "^ipusim_" "" short ${library})
    set_target_properties(${library} PROPERTIES EXPORT_NAME ${short})
    add_library(ipusim::${short} ALIAS ${library})
  endforeach()
  if(IPUSIM_INSTALL_LIBRARIES OR name STREQUAL cosim)
    install(TARGETS ${ARGN} EXPORT ${name} INCLUDES DESTINATION ${header_folder})
    install(EXPORT ${name} NAMESPACE ipusim:: DESTINATION ${package_folder})
  endif()
endfunction()

target_compile_features(ipusim_contract INTERFACE cxx_std_20)
set(runtime ipusim_support ipusim_spec ipusim_driver ipusim_vfio_user_bus ipusim_runtime ipusim_profile)
set(compiler ipusim_firmware ipusim_compiler ipusim_onnx)
ipusim_component(runtime ipusim_contract ${runtime})
ipusim_component(compiler onnx_types ${compiler})
# The host's side may go into a shared library, such as a Python module, and so may a tile.
foreach(library ${runtime} ${compiler} ipusim_core ipusim_rtl)
  set_target_properties(${library} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${library} PRIVATE -fno-semantic-interposition)
endforeach()
ipusim_component(model ipusim_board_firmware ipusim_core ipusim_designs ipusim_rtl ipusim_model ipusim_tlm_bus)
ipusim_component(cosim ipusim_cosim)
if(NOT IPUSIM_INSTALL_LIBRARIES)
  install(TARGETS ipusim_designs)
endif()

set(commands ipusim ipusim-conformance ipusim-device ipusim-replay)
file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(${commands} PROPERTIES IPUSIM_INSTALLED ON)
set_target_properties(ipusim-conformance ipusim-device ipusim-replay PROPERTIES INSTALL_RPATH $ORIGIN/${libraries})
install(TARGETS ${commands})
install(FILES tools/cli/ipusim.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
if(TARGET ipusim_mpi)
  cmake_path(SET plugins NORMALIZE ${CMAKE_INSTALL_BINDIR}/../lib/ipusim)
  install(TARGETS ipusim_mpi LIBRARY DESTINATION ${plugins})
endif()
install(FILES tools/cli/ipusim.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME ipusim)
install(FILES tools/gdb/ipusim_gdb.py DESTINATION ${CMAKE_INSTALL_DATADIR}/ipusim)
install(DIRECTORY driver/linux DESTINATION ${CMAKE_INSTALL_DATADIR}/ipusim)
install(DIRECTORY configs DESTINATION ${CMAKE_INSTALL_DATADIR}/ipusim)
install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN __pycache__ EXCLUDE)
install(FILES CONTRIBUTING.md LICENSE README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(layers compiler cosim driver runtime sim spec support)
install(DIRECTORY ${layers} DESTINATION ${header_folder}
        FILES_MATCHING PATTERN *.hpp PATTERN *.h PATTERN hooks.cpp PATTERN *.sv PATTERN *.rdl)
# Users build their own firmware from these sources.
install(DIRECTORY firmware DESTINATION ${header_folder} PATTERN CMakeLists.txt EXCLUDE)
install(FILES tools/conformance/ipusim_driver.h DESTINATION ${header_folder})

# `ipusim locate` finds these folders by their paths from the command's own.
file(RELATIVE_PATH prefix ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH package_file ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR}/cmake/ipusim/ipusimConfig.cmake)
set(definitions IPUSIM_PREFIX="${prefix}" IPUSIM_PACKAGE_FILE="${package_file}")
foreach(kind DATADIR DOCDIR INCLUDEDIR LIBDIR)
  file(RELATIVE_PATH from_commands ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_${kind}})
  list(APPEND definitions IPUSIM_${kind}="${from_commands}")
endforeach()
set_source_files_properties(tools/cli/locate_command.cpp TARGET_DIRECTORY ipusim PROPERTIES COMPILE_DEFINITIONS "${definitions}")

# ipusim_link_sources(<folder> <path>...)
# Links these paths of the source tree into a folder of the build, so that `ipusim locate` works there too.
function(ipusim_link_sources folder)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  foreach(path ${ARGN})
    cmake_path(GET path FILENAME name)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${path} ${PROJECT_BINARY_DIR}/${folder}/${name} SYMBOLIC)
  endforeach()
endfunction()
ipusim_link_sources(share/doc/ipusim docs examples)
ipusim_link_sources(share/ipusim configs driver/linux tools/gdb/ipusim_gdb.py)
ipusim_link_sources(include/ipusim ${layers} firmware tools/conformance/ipusim_driver.h)

# Headers that have moved since a release keep their old paths, through forwarders.
set(forwarders_script ${CMAKE_CURRENT_LIST_DIR}/forwarders.cmake)
install(CODE "
  include(\"${forwarders_script}\")
  ipusim_install_forwarders(\"${header_folder}\")")
# A project that uses add_subdirectory gets them from its build folder. A build of ipusim alone has none, so that
# ipusim's own code cannot come to rely on them.
if(NOT PROJECT_IS_TOP_LEVEL)
  include(${forwarders_script})
  set(forwarders ${PROJECT_BINARY_DIR}/forwarders)
  ipusim_write_forwarders(${forwarders} written)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cmake/moved_headers.txt)
  target_include_directories(ipusim_contract INTERFACE $<BUILD_INTERFACE:${forwarders}>)
  target_include_directories(ipusim_verilator_runtime INTERFACE ${forwarders})
endif()

set(bin_folder ${CMAKE_INSTALL_BINDIR})
configure_package_config_file(cmake/package.cmake.in ipusimConfig.cmake INSTALL_DESTINATION ${package_folder}
                              PATH_VARS bin_folder header_folder)
write_basic_package_version_file(ipusimConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/ipusimConfig.cmake ${PROJECT_BINARY_DIR}/ipusimConfigVersion.cmake cmake/rtl.cmake
              cmake/verilate.cmake DESTINATION ${package_folder})
