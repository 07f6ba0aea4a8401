dekko_add_tests(cli batch_loop_test.cpp)
target_link_libraries(cli_tests PRIVATE dekko_backend)
dekko_add_driver_tests(test_driver.py)
