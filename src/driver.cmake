# dekko::io and the dekko program.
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
  io/option_text.cpp io/pending_file.cpp io/event_files.cpp)
add_library(dekko::io ALIAS dekko_io)
dekko_host_target(dekko_io)
target_link_libraries(dekko_io PUBLIC dekko_host
  PRIVATE HDF5::HDF5 ZLIB::ZLIB FastFloat::fast_float tomlplusplus::tomlplusplus)

# The driver, less the files that need Kokkos.
add_library(dekko_cli STATIC
  cli/arguments.cpp cli/batch_loop.cpp cli/bench.cpp cli/info.cpp cli/report.cpp
  cli/run_to_file.cpp)
dekko_host_target(dekko_cli)
target_link_libraries(dekko_cli PUBLIC dekko_io
  PRIVATE CLI11::CLI11 HDF5::HDF5 fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)

add_library(dekko_backend OBJECT cli/backend.cpp)
dekko_kernel_target(dekko_backend)
target_link_libraries(dekko_backend PUBLIC dekko dekko_cli)

add_executable(dekko_driver cli/main.cpp)
dekko_kernel_target(dekko_driver)
target_link_libraries(dekko_driver PRIVATE dekko_backend)
set_target_properties(dekko_driver PROPERTIES
  OUTPUT_NAME dekko RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
