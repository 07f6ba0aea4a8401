dekko_add_tests(core bounds_test.cpp denormals_test.cpp math_test.cpp primitives_test.cpp)
dekko_add_driver_tests(test_configure.py)
