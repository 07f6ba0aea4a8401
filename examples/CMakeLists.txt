# Each example links what a user's program would, and nothing else.
foreach(area IN LISTS DEKKO_AREAS)
  add_executable(embed_${area} embed_${area}.cpp)
  target_link_libraries(embed_${area} PRIVATE dekko::dekko)
endforeach()
target_link_libraries(embed_sensor PRIVATE dekko::device)

find_package(Threads REQUIRED)
add_executable(host_application host_application.cpp)
target_link_libraries(host_application PRIVATE dekko::dekko Threads::Threads)
