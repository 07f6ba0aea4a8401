# A user's project. Copy this folder anywhere, and configure it with either
#   -DCMAKE_PREFIX_PATH=/where/dekko/is/installed
#   -DDEKKO_GIT_URL=URL, to build dekko along with it.
cmake_minimum_required(VERSION 3.22)
project(consumer CXX)

if(DEKKO_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(dekko GIT_REPOSITORY ${DEKKO_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(dekko)
else()
  find_package(dekko 0.1 REQUIRED)
endif()

add_executable(count_seeds count_seeds.cpp)
target_link_libraries(count_seeds PRIVATE dekko::dekko)

if(TARGET dekko::io)
  add_executable(count_points count_points.cpp)
  target_link_libraries(count_points PRIVATE dekko::io)
endif()

if(TARGET dekko::run)
  add_executable(seed_files seed_files.cpp)
  target_link_libraries(seed_files PRIVATE dekko::run)
endif()
