# The part of the library that needs no Kokkos: options, their constants, and simulators.
add_library(dekko_host core/option.cpp seeding/cuts.cpp seeding/options.cpp seeding/simulate.cpp)
dekko_host_target(dekko_host)
target_include_directories(dekko_host PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_features(dekko_host PUBLIC cxx_std_20)
target_link_libraries(dekko_host PRIVATE Eigen3::Eigen)

add_library(dekko
  core/hardware.cpp core/scan.cpp
  seeding/confirmation.cpp seeding/explain.cpp seeding/grid.cpp seeding/quality.cpp
  seeding/rows.cpp seeding/search.cpp seeding/seed_finder.cpp)
add_library(dekko::dekko ALIAS dekko)
dekko_kernel_target(dekko)
target_link_libraries(dekko PUBLIC dekko_host Kokkos::kokkos PRIVATE Eigen3::Eigen)

if(NOT DEKKO_BUILD_DRIVER)
  return()
endif()

find_package(HDF5 1.10.2 REQUIRED COMPONENTS C)
find_package(ZLIB REQUIRED)
find_package(Threads REQUIRED)
find_package(CLI11 REQUIRED)
find_package(FastFloat REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)

add_library(dekko_io
  io/csv_reader.cpp io/hdf5_reader.cpp io/hdf5_writer.cpp io/line_reader.cpp io/numbers.cpp
  io/option_text.cpp io/pending_file.cpp io/seeding_csv.cpp io/seeding_input.cpp)
add_library(dekko::io ALIAS dekko_io)
dekko_host_target(dekko_io)
target_compile_definitions(dekko_io PRIVATE DEKKO_VERSION="${PROJECT_VERSION}")
target_link_libraries(dekko_io PUBLIC dekko_host
  PRIVATE HDF5::HDF5 ZLIB::ZLIB FastFloat::fast_float tomlplusplus::tomlplusplus)

# The driver, less the files that need Kokkos.
add_library(dekko_cli OBJECT
  cli/arguments.cpp cli/batch_loop.cpp cli/bench.cpp cli/info.cpp cli/main.cpp cli/report.cpp
  cli/run_to_file.cpp cli/simulate_seeding.cpp)
dekko_host_target(dekko_cli)
target_compile_definitions(dekko_cli PRIVATE DEKKO_VERSION="${PROJECT_VERSION}")
target_link_libraries(dekko_cli PRIVATE
  dekko_io CLI11::CLI11 HDF5::HDF5 fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)

add_executable(dekko_driver cli/backend.cpp cli/seed.cpp)
dekko_kernel_target(dekko_driver)
target_link_libraries(dekko_driver PRIVATE dekko dekko_cli dekko_io)
set_target_properties(dekko_driver PROPERTIES
  OUTPUT_NAME dekko RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
