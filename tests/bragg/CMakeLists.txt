dekko_add_driver_tests(test_cases.py)
