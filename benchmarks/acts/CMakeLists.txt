# A project of its own, as ACTS needs a newer compiler than dekko does. See benchmarks/build-acts.
cmake_minimum_required(VERSION 3.22)
project(acts_seed CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_library(ACTS_CORE ActsCore REQUIRED)
find_path(ACTS_INCLUDE Acts/Seeding2/TripletSeeder.hpp REQUIRED)
add_executable(acts_seed acts_seed.cpp)
target_include_directories(acts_seed SYSTEM PRIVATE ${ACTS_INCLUDE} ${ACTS_INCLUDE}/eigen3)
target_link_libraries(acts_seed PRIVATE ${ACTS_CORE})
