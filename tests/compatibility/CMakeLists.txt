# Tests of the installed package, and of what earlier releases offered. docs/compatibility.md describes them.
set(here ${CMAKE_CURRENT_SOURCE_DIR})
# A link to a temporary folder outside the checkout, which holds the installed package and all that is built against it.
set(work ${CMAKE_CURRENT_BINARY_DIR}/work)

# ipusim_outside_test(<name> COMMAND <word>... [PROPERTIES <property> <value>...])
function(ipusim_outside_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "COMMAND;PROPERTIES")
  add_test(NAME compatibility.${name} COMMAND ${arg_COMMAND})
  set_tests_properties(compatibility.${name} PROPERTIES LABELS examples TIMEOUT 900 ${no_internal_error} ${arg_PROPERTIES})
endfunction()

ipusim_outside_test(install COMMAND ${here}/installation make ${work} ${PROJECT_BINARY_DIR}
                    PROPERTIES FIXTURES_SETUP installed)
ipusim_outside_test(uninstall COMMAND ${here}/installation remove ${work} PROPERTIES FIXTURES_CLEANUP installed)
ipusim_outside_test(add_subdirectory COMMAND ${here}/check_subdirectory)

file(GLOB releases CONFIGURE_DEPENDS RELATIVE ${here}/releases releases/*)
foreach(release ${releases})
  ipusim_outside_test(${release}.build COMMAND ${here}/build_release ${work} ${release} ${PROJECT_BINARY_DIR}
                      PROPERTIES FIXTURES_REQUIRED installed FIXTURES_SETUP built_${release})
  foreach(example digits learn_digits heat runtime driver sweeps peripheral platform slow_port manual)
    ipusim_outside_test(${release}.${example} COMMAND ${here}/check_example ${work} ${release} ${example})
    set_tests_properties(compatibility.${release}.${example} PROPERTIES FIXTURES_REQUIRED "installed;built_${release}")
  endforeach()
endforeach()

if(IPUSIM_PYTHON)
  ipusim_outside_test(stored_files COMMAND ${Python_EXECUTABLE} -m pytest --quiet -p no:cacheprovider ${here}/test_releases.py
                      PROPERTIES SKIP_RETURN_CODE 77)
endif()
