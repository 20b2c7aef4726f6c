# This is the short form. With IPUSIM_GUEST=all, it tries every kind of guest, and all the conformance requirements.
add_test(NAME guest.bring_up
         COMMAND ${Python_EXECUTABLE} -m pytest --quiet -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/test_bring_up.py)
set_tests_properties(guest.bring_up PROPERTIES LABELS long TIMEOUT 3600 ${no_internal_error})
