foreach(name IN ITEMS test_arrays test_cases test_clusterer test_event_columns test_format_1
    test_like_the_program test_ownership test_pictures test_results test_streams
    test_calorimeter_trees test_cameras test_manual test_trees test_acts_sequencer test_units)
  dekko_add_driver_tests(${name}.py)
  set_property(TEST package.${name} APPEND PROPERTY
    ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endforeach()
