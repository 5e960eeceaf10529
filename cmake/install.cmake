# What `cmake --install`, CPack and a wheel hold.

# The Python package is its sources, with the library and the command beside them.
if(SKBUILD)
  set_target_properties(rayfit rayfit_command PROPERTIES INSTALL_RPATH $ORIGIN)
  set_property(TARGET rayfit PROPERTY VERSION)
  set_property(TARGET rayfit PROPERTY SOVERSION)
  install(TARGETS rayfit rayfit_command rayfit_gdcm ${RAYFIT_MODULES} DESTINATION rayfit)
  install(FILES python/_rayfit_command.py DESTINATION .)
  return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(rayfit PROPERTIES INSTALL_RPATH $ORIGIN)
set_target_properties(rayfit_command PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})

install(TARGETS rayfit EXPORT rayfit INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS rayfit_static rayfit_command ${RAYFIT_MODULES} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
if(RAYFIT_IO)
  install(TARGETS rayfit_gdcm RUNTIME DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(DIRECTORY include/rayfit TYPE INCLUDE)
install(FILES packaging/rayfit.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES packaging/rayfit.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME rayfit)
install(FILES schema/job.schema.json DESTINATION ${CMAKE_INSTALL_DATADIR}/rayfit)
install(DIRECTORY configs examples DESTINATION ${CMAKE_INSTALL_DOCDIR}
        FILES_MATCHING REGEX "[.](c|py|json|g2o|ply|txt)$" REGEX "[.](run|adjusted|prepared)[.]" EXCLUDE)

# What a program must link beside the static library.
set(static_needs ${HDF5_LDFLAGS} ${CJSON_LDFLAGS} ${TIFF_LDFLAGS} ${LZF_LDFLAGS} ${PNG_LDFLAGS} ${OLECF_LDFLAGS}
    ${XRAYLIB_LDFLAGS})
if(RAYFIT_IO)
  list(APPEND static_needs -lcrypto -lz -lnifti2)
endif()
if(TARGET rayfit_ptx)
  find_library(RAYFIT_CUDART cudart_static PATHS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} REQUIRED)
  list(APPEND static_needs ${RAYFIT_CUDART} -lrt -lstdc++)
endif()
list(APPEND static_needs -ldl -lm -pthread)
list(JOIN static_needs " " static_flags)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/rayfit)
install(EXPORT rayfit NAMESPACE rayfit:: FILE rayfit-targets.cmake DESTINATION ${package})
configure_package_config_file(packaging/rayfit-config.cmake.in rayfit-config.cmake INSTALL_DESTINATION ${package}
                              PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
# The source of a program compiles against every later release.
write_basic_package_version_file(rayfit-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/rayfit-config.cmake ${PROJECT_BINARY_DIR}/rayfit-config-version.cmake
        DESTINATION ${package})
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(packaging/rayfit.pc.in rayfit.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/rayfit.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(NOT CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  return()
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "rayfit")
set(CPACK_PACKAGE_DESCRIPTION "The command, the C libraries and their headers.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
include(CPack)

# build/python is the same package as a wheel's, for the tests and the benchmarks.
if(RAYFIT_IO)
  set(staged ${PROJECT_BINARY_DIR}/python/rayfit)
  list(TRANSFORM RAYFIT_MODULES REPLACE "(.+)" "$<TARGET_FILE:\\1>" OUTPUT_VARIABLE modules)
  add_custom_target(rayfit_python ALL
      COMMAND ${CMAKE_COMMAND} -E copy_directory ${PROJECT_SOURCE_DIR}/python/rayfit ${staged}
      COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:rayfit> ${staged}/librayfit.so
      COMMAND ${CMAKE_COMMAND} -E copy_if_different ${modules} ${staged}
      COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:rayfit_gdcm> ${staged}
      VERBATIM)
  add_dependencies(rayfit_python rayfit)
endif()
