# ipusim_add_rtl_plugin(<name> TOP <module> SOURCES <file>... [VERSION <n>] [TRANSACTOR <file.cpp>...] [OPTIONS <option>...])
# Builds <name>.so from Verilog, for a machine's `rtl` section to name. The options are Verilator's.
# VERSION, 1 unless given, says which forms of request the design knows; later forms are left to the model.
# IPUSIM_INCLUDE_DIR is the folder that holds sim/ and spec/.
function(ipusim_add_rtl_plugin name)
  add_library(${name} MODULE)
  set_target_properties(${name} PROPERTIES PREFIX "")
  ipusim_add_design(${name} ipusim_rtl_plugin ${ARGN})
endfunction()

# Adds a design to a shared library, which then exports the function <entry>.
function(ipusim_add_design target entry)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "TOP;VERSION" "SOURCES;TRANSACTOR;OPTIONS")
  if(NOT arg_TOP OR NOT arg_SOURCES OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "The RTL plug-in ${target} needs TOP <module> and SOURCES <file>...")
  endif()
  if(NOT DEFINED arg_VERSION)
    set(arg_VERSION 1)
  elseif(NOT arg_VERSION MATCHES "^[123]$")
    message(FATAL_ERROR "The RTL plug-in ${target} has VERSION '${arg_VERSION}'; use 1, 2 or 3")
  endif()
  ipusim_add_verilator_runtime()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target}.verilated/${arg_TOP})
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/verilate.cmake)
  add_custom_command(
    OUTPUT ${folder}/fast.cpp ${folder}/slow.cpp
    COMMAND ${CMAKE_COMMAND} -DVERILATOR=${IPUSIM_VERILATOR} -DFOLDER=${folder} -DTOP=${arg_TOP} -DENTRY=${entry}
            -DVERSION=${arg_VERSION}
            "-DTRANSACTOR=${arg_TRANSACTOR}" "-DARGUMENTS=${arg_OPTIONS};${arg_SOURCES}" -P ${script}
    DEPENDS ${arg_SOURCES} ${script}
    DEPFILE ${folder}/sources.d
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Verilating ${arg_TOP} for ${target}"
    VERBATIM)
  target_sources(${target} PRIVATE ${folder}/fast.cpp ${folder}/slow.cpp ${arg_TRANSACTOR})
  set_source_files_properties(${folder}/fast.cpp PROPERTIES COMPILE_OPTIONS "-w;-O1")
  set_source_files_properties(${folder}/slow.cpp PROPERTIES COMPILE_OPTIONS "-w;-O0")
  target_link_libraries(${target} PRIVATE ipusim_verilator_runtime)
  target_link_options(${target} PRIVATE LINKER:--no-undefined)
  ipusim_keep_apart(${target})
endfunction()

# Hidden symbols give each library a runtime of its own, whatever other Verilated models the process has.
function(ipusim_keep_apart target)
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                        POSITION_INDEPENDENT_CODE ON IPUSIM_VERILATED ON)
endfunction()

function(ipusim_add_verilator_runtime)
  if(TARGET ipusim_verilator_runtime)
    return()
  endif()
  find_program(IPUSIM_VERILATOR verilator REQUIRED)
  find_package(Threads REQUIRED)
  find_package(ZLIB REQUIRED)
  execute_process(COMMAND ${IPUSIM_VERILATOR} --getenv VERILATOR_ROOT OUTPUT_VARIABLE root
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(sources verilated.cpp verilated_cov.cpp verilated_dpi.cpp verilated_fst_c.cpp verilated_threads.cpp)
  list(TRANSFORM sources PREPEND ${root}/include/)
  add_library(ipusim_verilator_runtime STATIC ${sources} ${IPUSIM_INCLUDE_DIR}/sim/rtl/verilated/hooks.cpp)
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "-w;-O1;-include;sim/rtl/verilated/hooks.hpp")
  target_compile_features(ipusim_verilator_runtime PUBLIC cxx_std_20)
  target_compile_definitions(ipusim_verilator_runtime PUBLIC VM_COVERAGE=1 VM_TRACE=1 VM_TRACE_FST=1 VM_SC=0)
  target_include_directories(ipusim_verilator_runtime PUBLIC ${IPUSIM_INCLUDE_DIR})
  target_include_directories(ipusim_verilator_runtime SYSTEM PUBLIC ${root}/include ${root}/include/vltstd)
  target_link_libraries(ipusim_verilator_runtime PRIVATE Threads::Threads ZLIB::ZLIB)
  # The FST writer of newer Verilators compresses with the system's LZ4.
  if(EXISTS ${root}/include/fstcpp)
    find_package(PkgConfig REQUIRED)
    pkg_check_modules(LZ4 REQUIRED IMPORTED_TARGET GLOBAL liblz4)
    target_link_libraries(ipusim_verilator_runtime PRIVATE PkgConfig::LZ4)
  endif()
  ipusim_keep_apart(ipusim_verilator_runtime)
endfunction()
