dekko_add_tests(core math_test.cpp primitives_test.cpp)
