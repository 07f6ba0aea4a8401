find_package(GTest REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
include(GoogleTest)

add_library(dekko_test_support STATIC support/main.cpp support/kokkos_watch.cpp)
dekko_kernel_target(dekko_test_support)
target_include_directories(dekko_test_support PUBLIC .)
target_link_libraries(dekko_test_support PUBLIC dekko::dekko GTest::gmock)

# dekko_add_tests(NAME FILE...): one GoogleTest program.
function(dekko_add_tests name)
  add_executable(${name}_tests ${ARGN})
  dekko_kernel_target(${name}_tests)
  target_link_libraries(${name}_tests PRIVATE dekko_test_support)
  # As one file, as most of the time goes to the headers of Kokkos and GoogleTest.
  set_target_properties(${name}_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${name}_tests PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  # Oracles would take longer to optimise than to run. Core's tests compile the lanes themselves.
  if(NOT name STREQUAL "core")
    target_compile_options(${name}_tests PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
  # At test time, as a GPU build cannot start on a machine without a driver.
  gtest_discover_tests(${name}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
endfunction()

# dekko_add_driver_tests(FILE): a pytest file that runs the dekko program.
function(dekko_add_driver_tests file)
  get_filename_component(name ${file} NAME_WE)
  get_filename_component(area ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  add_test(NAME ${area}.${name}
    COMMAND Python3::Interpreter -B -m pytest -q -rs -p no:cacheprovider ${file}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${area}.${name} PROPERTIES
    ENVIRONMENT "DEKKO=$<TARGET_FILE:dekko_driver>;MPIEXEC=${MPIEXEC_EXECUTABLE};PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"
    SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in ")
endfunction()

add_subdirectory(core)
add_subdirectory(headers)
add_subdirectory(io)
add_subdirectory(run)
add_subdirectory(cli)
# Sanitizers lose track of fibers, and a GPU's compiler would take the stand-ins for HIP itself.
if(DEKKO_KOKKOS_BACKEND MATCHES "SERIAL|OPENMP" AND NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  add_subdirectory(emulator)
endif()
if(DEKKO_BUILD_PYTHON)
  add_subdirectory(package)
endif()
foreach(area IN LISTS DEKKO_AREAS)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${area})
    add_subdirectory(${area})
  endif()
  if(TARGET embed_${area})
    add_test(NAME ${area}.example COMMAND embed_${area})
  endif()
endforeach()
if(DEKKO_BUILD_EXAMPLES)
  add_test(NAME HostApplication.example COMMAND host_application)
endif()
