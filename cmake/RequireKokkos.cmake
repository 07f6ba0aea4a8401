# Finds Kokkos and checks that its default backend is DEKKO_BACKEND, if that is set.

# Debian's libtrilinos-kokkos-dev has a CMake package that fails as soon as it is read.
list(APPEND CMAKE_IGNORE_PATH
  /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/cmake/Kokkos /lib/${CMAKE_LIBRARY_ARCHITECTURE}/cmake/Kokkos
  /usr/lib/cmake/Kokkos /lib/cmake/Kokkos)

if(NOT TARGET Kokkos::kokkos)
  find_package(Kokkos CONFIG QUIET)
  if(NOT Kokkos_FOUND AND SKBUILD)
    # Outside pip's build environment, which hides pip itself.
    execute_process(
      COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH DEKKO_INSTALL_PACKAGES=no
        DEKKO_PYTHON=${Python_EXECUTABLE} ${CMAKE_CURRENT_LIST_DIR}/../scripts/setup openmp
      OUTPUT_VARIABLE provided OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    set(Kokkos_DIR ${provided} CACHE PATH "" FORCE)
    find_package(Kokkos CONFIG QUIET)
  endif()
  if(NOT Kokkos_FOUND)
    message(FATAL_ERROR
      "dekko needs Kokkos 3.4.01 to 5.x ${DEKKO_BACKEND} and found none. Load your site's module "
      "or set Kokkos_ROOT. For the CPU presets, scripts/build provides one.")
  endif()
  if(Kokkos_VERSION VERSION_LESS 3.4.1)
    message(FATAL_ERROR "dekko needs Kokkos 3.4.01 or later; ${Kokkos_DIR} has ${Kokkos_VERSION}.")
  endif()
  message(STATUS "Kokkos ${Kokkos_VERSION} (${Kokkos_DEVICES}): ${Kokkos_DIR}")
endif()

# In rising priority, as Kokkos picks its default execution space.
set(DEKKO_KOKKOS_BACKEND "no backend")
set(backends SERIAL HPX PTHREAD THREADS OPENMP OPENACC SYCL HIP OPENMPTARGET CUDA)
foreach(backend IN LISTS backends)
  if(backend IN_LIST Kokkos_DEVICES OR Kokkos_ENABLE_${backend})
    set(DEKKO_KOKKOS_BACKEND ${backend})
  endif()
endforeach()
# A backend that is newer than this list would be for a device, and so the default.
set(newer ${Kokkos_DEVICES})
list(REMOVE_ITEM newer ${backends})
if(newer)
  set(DEKKO_KOKKOS_BACKEND ${newer})
endif()
if(NOT DEKKO_KOKKOS_BACKEND MATCHES "^(SERIAL|OPENMP|HIP|CUDA)$")
  message(FATAL_ERROR
    "dekko runs on SERIAL, OPENMP, CUDA and HIP, but the default backend of ${Kokkos_DIR} is "
    "${DEKKO_KOKKOS_BACKEND}. Set Kokkos_ROOT to another installation.")
endif()
string(TOUPPER "${DEKKO_BACKEND}" wanted_backend)
if(wanted_backend AND NOT wanted_backend STREQUAL DEKKO_KOKKOS_BACKEND)
  message(FATAL_ERROR
    "This preset needs a Kokkos whose default backend is ${DEKKO_BACKEND}, but ${Kokkos_DIR} has "
    "${DEKKO_KOKKOS_BACKEND}. Set Kokkos_ROOT to an installation with ${DEKKO_BACKEND}.")
endif()
