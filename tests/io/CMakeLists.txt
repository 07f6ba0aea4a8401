dekko_find_io_libraries(REQUIRED)

# Without Kokkos, so it needs no test support.
add_executable(io_tests any_file.cpp host_resources_test.cpp mutation_test.cpp
  native_conversion_test.cpp pending_file_test.cpp round_trip_test.cpp)
dekko_host_target(io_tests)
target_link_libraries(io_tests PRIVATE dekko::io GTest::gtest_main HDF5::HDF5 TIFF::TIFF)
gtest_discover_tests(io_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
  add_executable(fuzzer any_file.cpp)
  dekko_host_target(fuzzer)
  target_link_libraries(fuzzer PRIVATE dekko::io -fsanitize=fuzzer)
endif()
