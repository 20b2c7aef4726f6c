# ipusim_report_missing(<name>...)
# Stops, naming what the build lacks and the Debian packages to install. The names decide whether to stop, and not the
# packages, because a library may be installed in some other way.
function(ipusim_report_missing)
  if(NOT ARGN)
    return()
  endif()
  file(STRINGS ${PROJECT_SOURCE_DIR}/tools/scripts/build_packages.txt packages)
  if(IPUSIM_PYTHON)
    list(APPEND packages python3-dev)
  endif()
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/tools/scripts/missing_packages ${packages} OUTPUT_VARIABLE missing
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  string(REPLACE "\n" " " missing "${missing}")
  list(JOIN ARGN ", " names)
  # CMake does not wrap a line that starts with a space, so the command can be copied whole.
  set(advice "On Debian or Ubuntu, this installs the missing packages; elsewhere, install their equivalents:
   sudo apt install ${missing}")
  if(NOT missing)
    set(advice "Its Debian packages are installed, so check PATH, CMAKE_PREFIX_PATH and PKG_CONFIG_PATH.")
  endif()
  message(FATAL_ERROR "Building ipusim needs what was not found here: ${names}.
${advice}
A self-contained wheel needs none of this; see docs/install.md.")
endfunction()
