find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(Boost CONFIG REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Protobuf REQUIRED)
find_package(TBB REQUIRED)
pkg_check_modules(libelf REQUIRED IMPORTED_TARGET libelf)
pkg_check_modules(systemc REQUIRED IMPORTED_TARGET systemc)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp)
find_program(FLATC flatc REQUIRED)
find_program(TILE_CXX clang++ REQUIRED)

# Debian builds SystemC as C++17, and its link-time version check covers the language standard.
target_compile_definitions(PkgConfig::systemc INTERFACE SC_CPLUSPLUS=201703L)

# Only ONNX's protobuf types are used; its CMake package also demands libraries that are not always installed.
find_library(ONNX_PROTO onnx_proto REQUIRED)
add_library(onnx_types INTERFACE)
target_link_libraries(onnx_types INTERFACE ${ONNX_PROTO} protobuf::libprotobuf)
target_compile_definitions(onnx_types INTERFACE ONNX_NAMESPACE=onnx ONNX_ML=1)
