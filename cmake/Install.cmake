# A package that may be moved after `cmake --install`, and CPack's archive of it.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/dekko)

# dekko_install(EXPORT_SET NAME...): installs the targets that users know as dekko::NAME.
function(dekko_install export_set)
  foreach(name IN LISTS ARGN)
    string(REPLACE dekko_dekko dekko target dekko_${name})
    # Before 1.0, a minor release may change the binary interface.
    set_target_properties(${target} PROPERTIES
      EXPORT_NAME ${name} VERSION ${PROJECT_VERSION}
      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
      INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON DEFINE_SYMBOL "")
    install(TARGETS ${target} EXPORT ${export_set} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  endforeach()
  install(EXPORT ${export_set} NAMESPACE dekko:: DESTINATION ${package_dir})
endfunction()

dekko_install(dekkoTargets host dekko device)
install(DIRECTORY include/dekko ${PROJECT_BINARY_DIR}/include/dekko TYPE INCLUDE PATTERN io EXCLUDE
  PATTERN run EXCLUDE)
install(FILES LICENSE README.md CHANGELOG.md CITATION.cff CONTRIBUTING.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)

if(DEKKO_BUILD_DRIVER)
  dekko_install(dekkoIoTargets io run)
  install(DIRECTORY include/dekko/io include/dekko/run DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/dekko)
  install(FILES cmake/IoLibraries.cmake DESTINATION ${package_dir})
  file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(dekko_driver PROPERTIES
    INSTALL_RPATH $ORIGIN/${libraries} INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS dekko_driver)
  if(DEKKO_MPI)
    set_target_properties(dekko_mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    cmake_path(SET modules NORMALIZE ${CMAKE_INSTALL_BINDIR}/../libexec/dekko)
    install(TARGETS dekko_mpi DESTINATION ${modules})
  endif()
endif()

set(DEKKO_SHARED OFF)
if(BUILD_SHARED_LIBS)
  set(DEKKO_SHARED ON)
endif()
configure_package_config_file(cmake/dekkoConfig.cmake.in package/dekkoConfig.cmake
  INSTALL_DESTINATION ${package_dir} NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(package/dekkoConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_dir})

if(PROJECT_IS_TOP_LEVEL)
  string(TOLOWER ${DEKKO_KOKKOS_BACKEND} backend)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME dekko-${PROJECT_VERSION}-${backend}-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES /build/ /[.]git /[.].*_cache/ /__pycache__/)
  include(CPack)
endif()
