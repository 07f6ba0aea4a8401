# dekko's kernels and the jobs of `dekko verify`, compiled for HIP against the stand-ins here.
# Bounds are checked, as nothing else checks on-chip memory and the branches for GPUs.
find_package(Boost REQUIRED COMPONENTS context)

get_target_property(kernels dekko SOURCES)
list(FILTER kernels EXCLUDE REGEX copy_stream)  # It has no kernel.
get_target_property(jobs dekko_jobs SOURCES)
foreach(source IN LISTS kernels)
  get_source_file_property(group ${source} TARGET_DIRECTORY dekko UNITY_GROUP)
  set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${group})
endforeach()
set_property(SOURCE ${jobs} PROPERTY UNITY_GROUP common)

function(dekko_emulated_target target)
  dekko_host_target(${target})
  target_compile_options(${target} PRIVATE -Og -Wno-unknown-pragmas)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
endfunction()

function(dekko_emulated_tests name lanes)
  add_executable(${name}_tests ${ARGN})
  dekko_emulated_target(${name}_tests)
  target_link_libraries(${name}_tests PRIVATE emulated_${lanes} GTest::gmock_main)
  gtest_discover_tests(${name}_tests TEST_PREFIX ${lanes}_lanes. DISCOVERY_MODE PRE_TEST
    DISCOVERY_TIMEOUT 60)
endfunction()

foreach(lanes 64 32)
  add_library(emulator_${lanes} STATIC emulator.cpp)
  dekko_host_target(emulator_${lanes})
  target_compile_definitions(emulator_${lanes} PUBLIC
    DEKKO_EMULATED_LANES=${lanes} __HIP_DEVICE_COMPILE__ DEKKO_CHECK_BOUNDS)
  target_include_directories(emulator_${lanes} PUBLIC . ..)
  target_link_libraries(emulator_${lanes} PRIVATE Boost::context)

  add_library(emulated_${lanes} STATIC ${kernels} ${jobs})
  dekko_emulated_target(emulated_${lanes})
  target_link_libraries(emulated_${lanes} PUBLIC emulator_${lanes} dekko_hashes Eigen3::Eigen)
  # clang-tidy has read these files already.
  set_target_properties(emulated_${lanes} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endforeach()
dekko_emulated_tests(emulator_64 64 verify_test.cpp)
dekko_emulated_tests(emulator_32 32 verify_test.cpp cards_test.cpp warm_test.cpp
  ../core/bounds_test.cpp)

# The muon kernels again, with a fault that no card of 32 lanes would show.
set(lanes_header ${PROJECT_SOURCE_DIR}/src/kernel/lanes/gpu/wave.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${lanes_header})
file(READ ${lanes_header} text)
string(REGEX REPLACE "using LaneBits = [^;]*" "using LaneBits = unsigned" text "${text}")
file(CONFIGURE OUTPUT planted/kernel/lanes/gpu/wave.hpp CONTENT "${text}" @ONLY)
list(FILTER kernels INCLUDE REGEX /muon/)
dekko_emulated_tests(planted_mask 64 planted_mask_test.cpp ${kernels})
target_include_directories(planted_mask_tests BEFORE PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/planted)
set_target_properties(planted_mask_tests emulator_32 emulator_64_tests PROPERTIES
  EXPORT_COMPILE_COMMANDS OFF)
