# Precompiled headers, which save a second or two for each file that is compiled.
#
# CMake's own would defeat ccache, since a precompiled header differs from one checkout, and one run of GCC, to the next.
# Here a file beside it holds the hash of its preprocessed text, and ccache is told to use that in its place.

set(IPUSIM_STANDARD_HEADERS
    algorithm array bit chrono cmath cstring deque filesystem fstream functional map memory mutex numeric optional set span
    string thread unordered_map variant vector boost/container/small_vector.hpp fmt/format.h fmt/ranges.h)

# ipusim_precompile(<name> [HEADERS <header>...] [LIBRARIES <library>...] TARGETS <target>...)
# Precompiles the standard headers above and these, which come from the libraries, for all C++ files of the targets.
# It has the options of the first target. The others must agree with that in position independence, and in whether they are
# optimised at all.
function(ipusim_precompile name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;LIBRARIES;TARGETS")
  if(NOT IPUSIM_PRECOMPILE)
    return()
  endif()
  set(header ${PROJECT_BINARY_DIR}/precompiled/${name}.hpp)
  set(lines ${IPUSIM_STANDARD_HEADERS} ${arg_HEADERS})
  list(TRANSFORM lines REPLACE ".+" "#include <\\0>\n")
  list(JOIN lines "" text)
  file(CONFIGURE OUTPUT ${header} CONTENT "${text}")

  list(GET arg_TARGETS 0 first)
  string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
  separate_arguments(flags NATIVE_COMMAND "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${type}}")
  # GCC refuses a header that was precompiled with a definition that a file lacks, so only the libraries' own are given.
  add_library(ipusim_precompiled_${name}_libraries INTERFACE)
  target_link_libraries(ipusim_precompiled_${name}_libraries INTERFACE fmt::fmt Boost::headers ${arg_LIBRARIES})
  set(definitions "$<TARGET_PROPERTY:ipusim_precompiled_${name}_libraries,INTERFACE_COMPILE_DEFINITIONS>")
  set(folders "$<TARGET_PROPERTY:ipusim_precompiled_${name}_libraries,INTERFACE_INCLUDE_DIRECTORIES>")
  set(folders "$<FILTER:${folders},EXCLUDE,^/usr/include$>")
  # A relative path keeps the checkout's place out of the hash.
  file(RELATIVE_PATH root ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR})
  set(compile ${CMAKE_CXX_COMPILER} -std=c++20 ${flags} "$<TARGET_PROPERTY:${first},COMPILE_OPTIONS>" -I${root}
              "$<$<BOOL:$<TARGET_PROPERTY:${first},POSITION_INDEPENDENT_CODE>>:-fPIC>"
              "$<$<BOOL:${definitions}>:-D$<JOIN:${definitions},$<SEMICOLON>-D>>"
              "$<$<BOOL:${folders}>:-isystem$<JOIN:${folders},$<SEMICOLON>-isystem>>" -x c++-header ${header})
  set(use -include ${header} -Winvalid-pch)
  if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
    set(create -fpch-instantiate-templates)
    # Validation would want another header for each level of optimisation.
    list(APPEND use -Xclang -fno-validate-pch -Xclang -fno-pch-timestamp)
  endif()
  add_custom_command(
    OUTPUT ${header}.gch ${header}.gch.sum
    COMMAND ${compile} ${create} -o ${header}.gch
    COMMAND ${compile} -E -P -dD -MD -MF ${header}.d -MT ${header}.gch -o ${header}.i
    COMMAND ${CMAKE_COMMAND} -E sha256sum precompiled/${name}.hpp.i > ${header}.gch.sum
    DEPENDS ${header}
    DEPFILE ${header}.d
    WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
    COMMENT "Precompiling ${name}.hpp"
    COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(ipusim_precompiled_${name} DEPENDS ${header}.gch)

  foreach(target ${arg_TARGETS})
    add_dependencies(${target} ipusim_precompiled_${name})
    target_compile_definitions(${target} PRIVATE "${definitions}")
    target_include_directories(${target} SYSTEM PRIVATE "${folders}")
    ipusim_compiled_sources(sources ${target})
    set_property(SOURCE ${sources} TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS ${use})
    set_property(SOURCE ${sources} TARGET_DIRECTORY ${target} APPEND PROPERTY OBJECT_DEPENDS ${header}.gch)
  endforeach()
endfunction()
