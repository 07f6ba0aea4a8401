# dekko::io, dekko::run and the dekko program.
include(../cmake/IoLibraries.cmake)
dekko_find_io_libraries(REQUIRED)
find_package(CLI11 REQUIRED)
find_package(FastFloat REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json REQUIRED)

find_path(GEMMI_INCLUDE_DIR gemmi/mtz.hpp REQUIRED)
find_path(MSGPACK_INCLUDE_DIR msgpack/pack.hpp REQUIRED)

add_library(dekko_io)
add_library(dekko::io ALIAS dekko_io)
dekko_host_target(dekko_io)
dekko_add_sources(dekko_io common formats/*.cpp formats/hdf5/*.cpp formats/text/*.cpp)
dekko_add_sources(dekko_io image formats/image/*.cpp)
target_include_directories(dekko_io SYSTEM PRIVATE ${GEMMI_INCLUDE_DIR} ${MSGPACK_INCLUDE_DIR})
target_link_libraries(dekko_io PUBLIC dekko_host
  PRIVATE BZip2::BZip2 HDF5::HDF5 Threads::Threads TIFF::TIFF ZLIB::ZLIB dekko::cfitsio
  dekko::deflate dekko::lz4 dekko::lzf dekko::zstd PNG::PNG tomlplusplus::tomlplusplus
  $<TARGET_NAME_IF_EXISTS:dekko::gemmi_cpp>
  $<BUILD_INTERFACE:Eigen3::Eigen> $<BUILD_INTERFACE:FastFloat::fast_float>
  $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

list(TRANSFORM DEKKO_AREAS REPLACE ".+" "DEKKO_AREA(\\0)\n" OUTPUT_VARIABLE lines)
string(JOIN "" lines ${lines})
file(CONFIGURE OUTPUT areas.inc CONTENT "${lines}")

# dekko::run. Its part that needs no Kokkos stays away from the GPU compiler.
add_library(dekko_run_host OBJECT)
dekko_host_target(dekko_run_host)
dekko_add_sources(dekko_run_host common run/*.cpp)
target_include_directories(dekko_run_host PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(dekko_run_host PRIVATE dekko_io fmt::fmt-header-only dekko::deflate ZLIB::ZLIB)

add_library(dekko_run $<TARGET_OBJECTS:dekko_run_host>)
add_library(dekko::run ALIAS dekko_run)
dekko_kernel_target(dekko_run)
dekko_add_sources(dekko_run common run/device/*.cpp)
target_link_libraries(dekko_run PUBLIC dekko dekko_io PRIVATE Threads::Threads dekko::deflate ZLIB::ZLIB)

# The command line, which the program and the Python package share.
add_library(dekko_arguments STATIC arguments/arguments.cpp)
dekko_host_target(dekko_arguments)
target_link_libraries(dekko_arguments PRIVATE dekko_io CLI11::CLI11)

# The program, less the files that need Kokkos.
add_library(dekko_cli OBJECT
  cli/bench.cpp cli/heap.cpp cli/info.cpp cli/join.cpp cli/launcher.cpp cli/main.cpp
  cli/report.cpp cli/verify.cpp)
dekko_host_target(dekko_cli)
target_link_libraries(dekko_cli PRIVATE dekko_hashes HDF5::HDF5 fmt::fmt-header-only
  nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

# `dekko verify`: the comparison with the list, and the areas' jobs.
set(hashes "")
foreach(area IN LISTS DEKKO_AREAS)
  file(READ ${area}/verify/hashes.txt own)
  string(APPEND hashes "${own}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${area}/verify/hashes.txt)
endforeach()
file(CONFIGURE OUTPUT verify/hashes.inc CONTENT "R\"(${hashes})\"\n")
add_library(dekko_hashes STATIC verify/verify.cpp)
dekko_host_target(dekko_hashes)
target_include_directories(dekko_hashes PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(dekko_hashes PUBLIC dekko_io)

add_library(dekko_jobs STATIC)
dekko_kernel_target(dekko_jobs)
target_link_libraries(dekko_jobs PUBLIC dekko dekko_hashes)

foreach(area IN LISTS DEKKO_AREAS)
  dekko_add_sources(dekko_io ${area} ${area}/files/*.cpp)
  dekko_add_sources(dekko_run ${area} ${area}/pipeline/*.cpp)
  dekko_add_sources(dekko_jobs common ${area}/verify/*.cpp)
endforeach()

add_executable(dekko_driver cli/kokkos_session.cpp)
dekko_kernel_target(dekko_driver)
target_link_libraries(dekko_driver PRIVATE dekko_cli dekko_arguments dekko_jobs dekko_run)
set_target_properties(dekko_driver PROPERTIES
  OUTPUT_NAME dekko RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

set_property(SOURCE cli/join.cpp PROPERTY COMPILE_DEFINITIONS DEKKO_HAS_MPI=$<BOOL:${DEKKO_MPI}>)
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
