# CPack runs this on the installed files, to add what Debian's policy asks for.
set(root ${CPACK_TEMPORARY_DIRECTORY}/usr)
set(doc ${root}/share/doc/ipusim)
file(COPY ${CMAKE_CURRENT_LIST_DIR}/copyright DESTINATION ${doc} NO_SOURCE_PERMISSIONS)
string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE ${doc}/changelog "ipusim (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium

  * The package of version ${CPACK_PACKAGE_VERSION}. The project's git history lists its changes.

 -- ${CPACK_PACKAGE_CONTACT}  ${date}
")
execute_process(COMMAND gzip -9n ${doc}/changelog ${root}/share/man/man1/ipusim.1 COMMAND_ERROR_IS_FATAL ANY)
# The command starts these programs, so its page is theirs too.
foreach(program conformance device replay)
  file(CREATE_LINK ipusim.1.gz ${root}/share/man/man1/ipusim-${program}.1.gz SYMBOLIC)
endforeach()
