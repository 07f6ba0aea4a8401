# A file's folder decides its target; docs/architecture.md has the table.

# dekko_add_sources(TARGET GROUP PATTERN...). With CMAKE_UNITY_BUILD a target compiles each group as
# one file, so that Kokkos's headers are parsed once for each area.
function(dekko_add_sources target group)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  target_sources(${target} PRIVATE ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
endfunction()

# The part of the library that needs no Kokkos: options, their constants, and simulators.
add_library(dekko_host)
dekko_host_target(dekko_host)
dekko_add_sources(dekko_host common core/*.cpp)
configure_file(../cmake/version.hpp.in ${PROJECT_BINARY_DIR}/include/dekko/version.hpp)
target_include_directories(dekko_host PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
target_compile_features(dekko_host PUBLIC cxx_std_20)
target_link_libraries(dekko_host PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen>)

add_library(dekko)
add_library(dekko::dekko ALIAS dekko)
dekko_kernel_target(dekko)
dekko_add_sources(dekko common kernel/*.cpp)
target_link_libraries(dekko PUBLIC dekko_host Kokkos::kokkos PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen>)

foreach(area IN LISTS DEKKO_AREAS)
  dekko_add_sources(dekko_host ${area} ${area}/*.cpp)
  dekko_add_sources(dekko ${area} ${area}/kernels/*.cpp)
endforeach()

# The header-only samplers. Unlike dekko::dekko this changes the user's own code: it turns off fast
# math and fused multiply-add, as the samplers' bits depend on that.
add_library(dekko_device INTERFACE)
add_library(dekko::device ALIAS dekko_device)
target_include_directories(dekko_device INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(dekko_device INTERFACE cxx_std_20)
target_link_libraries(dekko_device INTERFACE Kokkos::kokkos)
target_compile_options(dekko_device INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:${DEKKO_IEEE_FLAGS};${DEKKO_NVCC_IEEE_FLAGS}>")

if(DEKKO_BUILD_DRIVER)
  include(driver.cmake)
endif()
