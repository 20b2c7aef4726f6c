# The Debian package: cpack --config build/CPackConfig.cmake
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_CONTACT "The ipusim project <ipusim@packages.invalid>" CACHE STRING "The Debian package's maintainer")
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian/finish.cmake)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "simulator of a 1,472-tile IPU, with real results and cycle counts")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "ipusim compiles a neural network for a simulated IPU, runs it there, and gives
its outputs, its cycle count and its energy. This package has the command, the
device, the manual, and the libraries and headers for find_package(ipusim).")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/debian/triggers)
# For codelets, and for running on several hosts.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "clang, lld, openmpi-bin")
# For building against the libraries.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
    "cmake, g++, libasmjit-dev, libboost-dev, libdw-dev, libelf-dev, libfmt-dev, libhwy-dev, libonnx-dev, libprotobuf-dev, libsystemc-dev, \
libtbb-dev, libxxhash-dev, libyaml-cpp-dev, libzstd-dev, nlohmann-json3-dev, pkgconf, verilator, zlib1g-dev")
include(CPack)
