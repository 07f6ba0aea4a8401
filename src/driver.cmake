# dekko::io and the dekko program.
include(../cmake/IoLibraries.cmake)
dekko_find_io_libraries(REQUIRED)
find_package(CLI11 REQUIRED)
find_package(FastFloat REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(dekko_io
  io/csv_reader.cpp io/event_files.cpp io/hdf5_reader.cpp io/hdf5_storage.cpp io/hdf5_writer.cpp
  io/line_reader.cpp io/near_names.cpp io/numbers.cpp io/offset_reader.cpp io/option_text.cpp
  io/output_paths.cpp io/pending_file.cpp io/units.cpp)
add_library(dekko::io ALIAS dekko_io)
dekko_host_target(dekko_io)
target_link_libraries(dekko_io PUBLIC dekko_host
  PRIVATE HDF5::HDF5 ZLIB::ZLIB tomlplusplus::tomlplusplus $<BUILD_INTERFACE:FastFloat::fast_float>)

# The driver, less the files that need Kokkos.
add_library(dekko_cli STATIC
  cli/arguments.cpp cli/batch_loop.cpp cli/bench.cpp cli/checkpoint.cpp cli/facts.cpp cli/info.cpp
  cli/launcher.cpp cli/network.cpp cli/output.cpp cli/ranks.cpp cli/report.cpp cli/run_to_file.cpp
  cli/shared_loop.cpp)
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

list(TRANSFORM DEKKO_AREAS APPEND /verify.cpp OUTPUT_VARIABLE jobs)
add_library(dekko_jobs STATIC ${jobs})
dekko_kernel_target(dekko_jobs)
target_link_libraries(dekko_jobs PUBLIC dekko dekko_hashes)

add_library(dekko_allocation OBJECT cli/allocation.cpp)
dekko_host_target(dekko_allocation)

add_executable(dekko_driver cli/main.cpp cli/verify.cpp)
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
