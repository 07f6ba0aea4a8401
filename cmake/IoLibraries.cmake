# The compiled libraries behind dekko::io. Installed with the package, as a program that links a
# static dekko::io needs them too.

# Makes the target dekko::NAME for a library that comes without a CMake package.
function(dekko_find_plain_library name header need)
  string(TOUPPER ${name} prefix)
  list(FILTER need INCLUDE REGEX REQUIRED)
  find_path(${prefix}_INCLUDE_DIR ${header} PATH_SUFFIXES ${name} lib${name} ${need})
  find_library(${prefix}_LIBRARY ${name} ${need})
  if(${prefix}_INCLUDE_DIR AND ${prefix}_LIBRARY AND NOT TARGET dekko::${name})
    add_library(dekko::${name} UNKNOWN IMPORTED)
    set_target_properties(dekko::${name} PROPERTIES
      IMPORTED_LOCATION ${${prefix}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${prefix}_INCLUDE_DIR})
  endif()
endfunction()

# `need` is REQUIRED or QUIET. Lists what is not there in DEKKO_IO_MISSING.
macro(dekko_find_io_libraries need)
  enable_language(C)  # For FindHDF5.
  find_package(HDF5 1.10.5 ${need} COMPONENTS C)
  if(HDF5_IS_PARALLEL AND TARGET HDF5::HDF5)
    # Its header includes mpi.h. dekko makes only serial calls.
    find_package(MPI ${need} COMPONENTS C)
    set_property(TARGET HDF5::HDF5 APPEND PROPERTY INTERFACE_LINK_LIBRARIES MPI::MPI_C)
    set_property(TARGET HDF5::HDF5 APPEND PROPERTY INTERFACE_COMPILE_DEFINITIONS
      MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX)
  endif()
  find_package(BZip2 ${need})
  find_package(PNG ${need})
  find_package(Threads ${need})
  find_package(TIFF ${need})
  find_package(tomlplusplus ${need})
  find_package(ZLIB ${need})
  dekko_find_plain_library(cfitsio fitsio.h ${need})
  dekko_find_plain_library(deflate libdeflate.h ${need})
  dekko_find_plain_library(lz4 lz4.h ${need})
  dekko_find_plain_library(lzf lzf.h ${need})
  dekko_find_plain_library(zstd zstd.h ${need})
  dekko_find_plain_library(gemmi_cpp gemmi/mtz.hpp QUIET)  # Before 0.6, gemmi is only headers.

  set(DEKKO_IO_MISSING "")
  foreach(library BZip2::BZip2 HDF5::HDF5 PNG::PNG TIFF::TIFF tomlplusplus::tomlplusplus
                  ZLIB::ZLIB dekko::cfitsio dekko::deflate dekko::lz4 dekko::lzf dekko::zstd)
    if(NOT TARGET ${library})
      list(APPEND DEKKO_IO_MISSING ${library})
    endif()
  endforeach()
endmacro()
