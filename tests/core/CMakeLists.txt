dekko_add_tests(core denormals_test.cpp math_test.cpp primitives_test.cpp)
dekko_add_driver_tests(test_configure.py)
