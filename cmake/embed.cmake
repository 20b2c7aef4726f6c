# ipusim_embed(<target> <function> <file>...)
# Builds the files into <target> as `std::span<const EmbeddedFile> ipusim::<function>()`, named without extension.
# With `BASE <folder>` before them, they are named by their paths from there.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  function(ipusim_embed target function)
    cmake_parse_arguments(PARSE_ARGV 2 arg "" BASE "")
    set(source ${IPUSIM_GENERATED}/${function}.cpp)
    add_custom_command(
      OUTPUT ${source}
      COMMAND ${CMAKE_COMMAND} -DOUTPUT=${source} -DFUNCTION=${function} -DBASE=${arg_BASE}
              "-DFILES=${arg_UNPARSED_ARGUMENTS}"
              -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      DEPENDS ${arg_UNPARSED_ARGUMENTS} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      VERBATIM)
    target_sources(${target} PRIVATE ${source})
  endfunction()
  return()
endif()

foreach(path ${FILES})
  get_filename_component(name ${path} NAME_WE)
  if(BASE)
    file(RELATIVE_PATH name ${BASE} ${path})
  endif()
  file(SIZE ${path} size)
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND rows "{\"${name}\", {\"${escaped}\", ${size}}},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"support/embedded_file.hpp\"
namespace ipusim {
std::span<const EmbeddedFile> ${FUNCTION}() {
static constexpr EmbeddedFile files[] = {${rows}};
return files;
}
}
")
