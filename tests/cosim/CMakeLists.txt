# These build the projects of examples/cosim outside the checkout, against the package that tests/compatibility installs.
foreach(name cores designs other_simulators)
  add_test(NAME cosim.${name}
           COMMAND ${Python_EXECUTABLE} -m pytest --quiet -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(cosim.${name} PROPERTIES LABELS examples TIMEOUT 1800 FIXTURES_REQUIRED installed ${no_internal_error}
                       ENVIRONMENT "WORK=${CMAKE_CURRENT_BINARY_DIR}/../compatibility/work;PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/python")
endforeach()
