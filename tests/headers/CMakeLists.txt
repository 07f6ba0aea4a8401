# Each public header as the only line of a user's file, with none of dekko's private flags or paths.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include
  ${PROJECT_SOURCE_DIR}/include/*.hpp)
add_library(public_headers OBJECT EXCLUDE_FROM_ALL)
foreach(header IN LISTS headers)
  string(MAKE_C_IDENTIFIER ${header} name)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "#include <${header}>\n")
  target_sources(public_headers PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
endforeach()
target_link_libraries(public_headers PRIVATE dekko::dekko)
set_target_properties(public_headers PROPERTIES UNITY_BUILD OFF)

add_test(NAME Headers.CompileAlone
  COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target public_headers --parallel 1)
