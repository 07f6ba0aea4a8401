# For CMAKE_PROJECT_dekko_INCLUDE. These targets compute no result, and take most of a build's time.
cmake_language(DEFER CALL set_property TARGET dekko_io dekko_run dekko_run_host dekko_cli
  dekko_arguments dekko_driver dekko_jobs
  APPEND PROPERTY COMPILE_OPTIONS -O0)
