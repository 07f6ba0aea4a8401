# Each example links what a user's program would, and nothing else.
file(GLOB sources CONFIGURE_DEPENDS embed_*.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE dekko::dekko)
endforeach()
target_link_libraries(embed_sensor PRIVATE dekko::device)

find_package(Threads REQUIRED)
add_executable(host_application host_application.cpp)
target_link_libraries(host_application PRIVATE dekko::dekko Threads::Threads)
