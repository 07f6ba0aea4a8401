dekko_add_tests(run batch_loop_test.cpp run_test.cpp)
target_link_libraries(run_tests PRIVATE dekko::run)
