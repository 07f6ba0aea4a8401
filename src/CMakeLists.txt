# The part of the library that needs no Kokkos: options, their constants, and simulators.
add_library(dekko_host core/option.cpp)
dekko_host_target(dekko_host)
configure_file(../cmake/version.hpp.in ${PROJECT_BINARY_DIR}/include/dekko/version.hpp)
target_include_directories(dekko_host PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
target_compile_features(dekko_host PUBLIC cxx_std_20)
target_link_libraries(dekko_host PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen>)

add_library(dekko core/affinity.cpp core/denormals.cpp core/hardware.cpp core/scan.cpp)
add_library(dekko::dekko ALIAS dekko)
dekko_kernel_target(dekko)
target_link_libraries(dekko PUBLIC dekko_host Kokkos::kokkos PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen>)

if(DEKKO_BUILD_DRIVER)
  include(driver.cmake)
endif()

# Each area adds its files to the targets above.
dekko_merge_new_sources(common)
foreach(area IN LISTS DEKKO_AREAS)
  include(${area}/sources.cmake)
  dekko_merge_new_sources(${area})
endforeach()
