# Install rules and the .deb. The library finds the tool, and the tool the library, by relative path.

if(TORCHGUARD_PREBUILT)
  install(FILES ${TORCHGUARD_PREBUILT}/lib/libtorchguard.so TYPE LIB)
  install(PROGRAMS ${TORCHGUARD_PREBUILT}/bin/torchguard TYPE BIN)
  if(EXISTS ${TORCHGUARD_PREBUILT}/licenses)
    install(DIRECTORY ${TORCHGUARD_PREBUILT}/licenses TYPE DOC)
  endif()
else()
  install(TARGETS ${TORCHGUARD_PARTS})
endif()
install(FILES LICENSE README.md README.zh-CN.md TYPE DOC)
install(FILES packaging/torchguard.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES packaging/torchguard.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME torchguard)
install(FILES policy/torchguard.schema.json DESTINATION ${CMAKE_INSTALL_DATADIR}/torchguard)
install(DIRECTORY policy/presets examples/policies DESTINATION ${CMAKE_INSTALL_DATADIR}/torchguard)

# The loader finds a bare name in /usr/local/lib only through ld.so.cache.
install(CODE [[
  if("$ENV{DESTDIR}" STREQUAL "" AND CMAKE_INSTALL_PREFIX MATCHES "^/usr(/local)?/?$")
    execute_process(COMMAND /sbin/ldconfig RESULT_VARIABLE failed)
    if(failed)
      message(WARNING "Run ldconfig as root, or preload libtorchguard.so by its full path.")
    endif()
  endif()
]])

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "torchguard maintainers")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_STRIP_FILES ON)
include(CPack)
