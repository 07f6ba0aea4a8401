# dekko::io and the dekko program.
include(../cmake/IoLibraries.cmake)
dekko_find_io_libraries(REQUIRED)
find_package(CLI11 REQUIRED)
find_package(FastFloat REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json REQUIRED)

find_path(GEMMI_INCLUDE_DIR gemmi/mtz.hpp REQUIRED)

add_library(dekko_io)
add_library(dekko::io ALIAS dekko_io)
dekko_host_target(dekko_io)
dekko_add_sources(dekko_io common formats/*.cpp formats/hdf5/*.cpp formats/text/*.cpp)
dekko_add_sources(dekko_io image formats/image/*.cpp)
target_include_directories(dekko_io SYSTEM PRIVATE ${GEMMI_INCLUDE_DIR})
target_link_libraries(dekko_io PUBLIC dekko_host
  PRIVATE HDF5::HDF5 Threads::Threads TIFF::TIFF ZLIB::ZLIB dekko::cfitsio dekko::lz4
  tomlplusplus::tomlplusplus $<TARGET_NAME_IF_EXISTS:dekko::gemmi_cpp>
  $<BUILD_INTERFACE:Eigen3::Eigen> $<BUILD_INTERFACE:FastFloat::fast_float>
  $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

# The driver, less the files that need Kokkos.
add_library(dekko_cli STATIC
  cli/arguments.cpp cli/batch_loop.cpp cli/bench.cpp cli/checkpoint.cpp cli/facts.cpp cli/info.cpp
  cli/launcher.cpp cli/network.cpp cli/output.cpp cli/ranks.cpp cli/report.cpp cli/run_to_file.cpp
  cli/shared_loop.cpp cli/simulate_seeding.cpp cli/simulate_topo.cpp cli/simulate_sensor.cpp
  cli/simulate_bragg.cpp cli/simulate_muon.cpp cli/integrate_input.cpp cli/integrate_rows.cpp)
dekko_host_target(dekko_cli)
target_link_libraries(dekko_cli PUBLIC dekko_io
  PRIVATE ${CMAKE_DL_LIBS} CLI11::CLI11 HDF5::HDF5 fmt::fmt nlohmann_json::nlohmann_json
  Threads::Threads ZLIB::ZLIB)

add_library(dekko_backend OBJECT cli/backend.cpp)
dekko_kernel_target(dekko_backend)
target_link_libraries(dekko_backend PUBLIC dekko dekko_cli)

# `dekko verify`: the comparison with the list, and the areas' jobs.
file(READ verify/hashes.txt hashes)
file(CONFIGURE OUTPUT verify/hashes.inc CONTENT "R\"(${hashes})\"\n")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS verify/hashes.txt)
add_library(dekko_hashes STATIC verify/verify.cpp)
dekko_host_target(dekko_hashes)
target_include_directories(dekko_hashes PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(dekko_hashes PUBLIC dekko_io)

add_library(dekko_jobs STATIC)
dekko_kernel_target(dekko_jobs)
target_link_libraries(dekko_jobs PUBLIC dekko dekko_hashes)

foreach(area IN LISTS DEKKO_AREAS)
  dekko_add_sources(dekko_io ${area} ${area}/files/*.cpp)
  dekko_add_sources(dekko_jobs common ${area}/verify/*.cpp)
endforeach()

add_library(dekko_allocation OBJECT cli/allocation.cpp)
dekko_host_target(dekko_allocation)

add_executable(dekko_driver cli/main.cpp cli/verify.cpp cli/seed.cpp cli/cluster.cpp cli/sensor.cpp
  cli/sensor_emva.cpp cli/integrate.cpp cli/segments.cpp)
dekko_kernel_target(dekko_driver)
target_link_libraries(dekko_driver PRIVATE dekko_allocation dekko_backend dekko_jobs)
set_target_properties(dekko_driver PROPERTIES
  OUTPUT_NAME dekko RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

set_property(SOURCE cli/network.cpp PROPERTY COMPILE_DEFINITIONS DEKKO_HAS_MPI=$<BOOL:${DEKKO_MPI}>)
if(DEKKO_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI 3 REQUIRED COMPONENTS CXX)
  add_library(dekko_mpi MODULE cli/network_mpi.cpp)
  dekko_host_target(dekko_mpi)
  target_include_directories(dekko_mpi PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(dekko_mpi PRIVATE MPI::MPI_CXX)
  set_target_properties(dekko_mpi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_dependencies(dekko_driver dekko_mpi)
endif()
