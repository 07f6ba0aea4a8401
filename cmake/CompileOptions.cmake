# Flags of dekko's own targets. All are private: linking dekko changes nothing in a user's code.

function(dekko_common_options target)
  # No fused multiply-add, so that every backend rounds alike. The other two change no value;
  # g++ needs them to vectorise square roots and conditions.
  target_compile_options(${target} PRIVATE
    -ffp-contract=off -fno-math-errno -fno-trapping-math -Wall -Wextra)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
    # g++ 12 reports an impossible overlap inside std::string's operator+.
    target_compile_options(${target} PRIVATE -Wno-restrict)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_UNITY_BUILD)
    # g++ takes a merged file for a header.
    target_compile_options(${target} PRIVATE -Wno-subobject-linkage)
  endif()
  if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    # Lane masks combine with & and |, and on a GPU they are bools.
    target_compile_options(${target} PRIVATE -Wno-bitwise-instead-of-logical)
  endif()
  if(DEKKO_WERROR AND CMAKE_CURRENT_SOURCE_DIR MATCHES "/(src|python)$")
    target_compile_options(${target} PRIVATE -Werror)
  endif()
  if(DEKKO_CPU AND NOT DEKKO_KOKKOS_BACKEND STREQUAL "HIP")
    target_compile_options(${target} PRIVATE -march=${DEKKO_CPU})
  endif()
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  # Eigen's own vector code fuses and approximates on CPUs but not on GPUs.
  target_compile_definitions(${target} PRIVATE EIGEN_DONT_VECTORIZE)
endfunction()

# For a target that links Kokkos.
function(dekko_kernel_target target)
  dekko_common_options(${target})
  if(DEKKO_KOKKOS_BACKEND STREQUAL "CUDA" AND NOT Kokkos_CXX_COMPILER_ID STREQUAL "Clang")
    # 20012: Eigen marks defaulted functions as __host__ __device__.
    target_compile_options(${target} PRIVATE
      --fmad=false --expt-relaxed-constexpr "SHELL:-Xcudafe --diag_suppress=20012")
  endif()
endfunction()

# For a target without Kokkos: keeps it away from the GPU compiler, which is slow and rejects toml++.
function(dekko_host_target target)
  dekko_common_options(${target})
  if(CMAKE_CXX_COMPILER MATCHES "nvcc_wrapper$")
    target_compile_options(${target} BEFORE PRIVATE --host-only)
  elseif(CMAKE_CXX_COMPILER MATCHES "hipcc$")
    target_compile_options(${target} BEFORE PRIVATE "SHELL:-x c++")
  endif()
endfunction()

# With CMAKE_UNITY_BUILD, each target of this folder compiles the files that it has gained since the
# last call as one, so that Kokkos's headers are parsed once for each area.
function(dekko_merge_new_sources group)
  get_directory_property(targets BUILDSYSTEM_TARGETS)
  set_target_properties(${targets} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(target IN LISTS targets)
    get_property(sources TARGET ${target} PROPERTY SOURCES)
    foreach(source IN LISTS sources)
      get_property(is_merged SOURCE ${source} PROPERTY UNITY_GROUP SET)
      if(NOT is_merged)
        set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${group})
      endif()
    endforeach()
  endforeach()
endfunction()
