# The build step behind cmake/rtl.cmake. It Verilates TOP into FOLDER, and gathers the result in two files: fast.cpp runs
# each clock, and slow.cpp holds the rest, with the table of pins and the function ENTRY.
file(REMOVE_RECURSE ${FOLDER})
file(MAKE_DIRECTORY ${FOLDER})
set(class V${TOP})
execute_process(
  COMMAND ${VERILATOR} --cc --top-module ${TOP} --prefix ${class} --Mdir ${FOLDER} --assert --coverage-line --trace-fst
          --no-timing --x-assign 0 --x-initial 0 -Wno-fatal ${ARGUMENTS}
  COMMAND_ERROR_IS_FATAL ANY)

set(fast "#include \"sim/rtl/verilated/hooks.hpp\"\n")
set(slow "${fast}")
file(GLOB files RELATIVE ${FOLDER} ${FOLDER}/*.cpp)
foreach(file ${files})
  if(file MATCHES "__Slow|__Syms|__Trace")
    string(APPEND slow "#include \"${file}\"\n")
  else()
    string(APPEND fast "#include \"${file}\"\n")
  endif()
endforeach()

file(READ ${FOLDER}/${class}.h header)
string(REGEX MATCHALL "VL_(IN|OUT)[0-9W]*\\([^)]*\\)" ports "${header}")
foreach(port ${ports})
  string(REGEX MATCH "VL_(IN|OUT)[0-9W]*\\(&([A-Za-z0-9_]+),([0-9]+),([0-9]+)" parsed "${port}")
  if(parsed)
    string(COMPARE EQUAL ${CMAKE_MATCH_1} IN is_input)
    string(APPEND pins "pin_of(\"${CMAKE_MATCH_2}\", ${CMAKE_MATCH_3} - ${CMAKE_MATCH_4} + 1, ${is_input}, top.${CMAKE_MATCH_2}),\n")
  endif()
endforeach()
if(TRANSACTOR)
  set(transactors ".transactors = transactors()")
endif()

file(WRITE ${FOLDER}/fast.cpp "${fast}")
file(WRITE ${FOLDER}/slow.cpp "${slow}#include \"${class}.h\"
#include \"sim/rtl/verilated/verilated_design.hpp\"
using namespace ipusim::rtl;
static std::vector<Pin> list_pins(${class}& top) { return {${pins}}; }
extern \"C\" [[gnu::visibility(\"default\")]] const Plugin* ${ENTRY}() {
static const Plugin plugin{.version = ${VERSION}, .top = \"${TOP}\", .make_design = VerilatedDesign<${class}, list_pins>::make, ${transactors}};
return &plugin;
}
")

# Included files are sources too.
file(STRINGS ${FOLDER}/${class}__verFiles.dat lines REGEX "^S .*\"$")
foreach(line ${lines})
  string(REGEX MATCH "\"(.*)\"" quoted "${line}")
  get_filename_component(path "${CMAKE_MATCH_1}" ABSOLUTE)
  if(EXISTS "${path}")
    string(REPLACE " " "\\ " path "${path}")
    string(APPEND sources " ${path}")
  endif()
endforeach()
string(REPLACE " " "\\ " output "${FOLDER}/fast.cpp")
file(WRITE ${FOLDER}/sources.d "${output}:${sources}\n")
