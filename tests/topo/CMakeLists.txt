dekko_add_tests(topo automaton.cpp clusterer_test.cpp primitives_test.cpp)
dekko_add_driver_tests(test_cases.py)
dekko_add_driver_tests(test_cluster.py)
dekko_add_driver_tests(test_files.py)
