# The part that needs no Python, which the checks for GPUs compile too.
add_library(dekko_runtime STATIC EXCLUDE_FROM_ALL src/runtime.cpp)
dekko_kernel_target(dekko_runtime)
target_link_libraries(dekko_runtime PRIVATE dekko_run)
if(NOT DEKKO_BUILD_PYTHON)
  return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(dekko_python NOMINSIZE NB_SUPPRESS_WARNINGS src/arrays.cpp src/module.cpp
  src/trees.cpp)
dekko_host_target(dekko_python)
# Kokkos's flags are for linking only, so that no compiler for GPUs reads nanobind.
target_link_libraries(dekko_python PRIVATE dekko_arguments dekko_runtime dekko_io)
# Another module may have a Kokkos of its own.
target_link_options(dekko_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(dekko_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY dekko)
set_target_properties(dekko_python nanobind-static PROPERTIES UNITY_BUILD OFF)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

if(SKBUILD)
  set_target_properties(dekko_python dekko_driver PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS dekko_python DESTINATION dekko)
  install(TARGETS dekko_driver DESTINATION dekko/bin)
else()
  # With this folder on PYTHONPATH, the package runs from the checkout.
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/dekko/bin)
  file(CREATE_LINK ../../../dekko ${CMAKE_CURRENT_BINARY_DIR}/dekko/bin/dekko SYMBOLIC)
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} dekko/*.py* dekko/_trees
    dekko/plot)
  foreach(entry IN LISTS entries)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${entry} ${CMAKE_CURRENT_BINARY_DIR}/${entry} SYMBOLIC)
  endforeach()
endif()
