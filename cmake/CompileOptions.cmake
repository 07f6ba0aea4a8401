# Flags of dekko's own targets. All are private: linking dekko changes nothing in a user's code.

# IEEE 754 arithmetic with no fused multiply-add, whatever flags come before, so that every backend
# rounds alike. Intel's compiler has fast math by default. As one group, which CMake never reorders.
set(DEKKO_IEEE_FLAGS "SHELL:-fno-fast-math -ffp-contract=off")
if(CMAKE_CXX_COMPILER_ID STREQUAL "IntelLLVM")
  set(DEKKO_IEEE_FLAGS "SHELL:-fp-model=precise -fno-fast-math -ffp-contract=off")
endif()
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang|IntelLLVM")
  # Overriding is the aim. The warning has had two names.
  string(APPEND DEKKO_IEEE_FLAGS
    " -Wno-unknown-warning-option -Wno-overriding-t-option -Wno-overriding-option")
endif()

set(DEKKO_NVCC_IEEE_FLAGS "")
if(DEKKO_KOKKOS_BACKEND STREQUAL "CUDA" AND NOT Kokkos_CXX_COMPILER_ID STREQUAL "Clang")
  set(DEKKO_NVCC_IEEE_FLAGS --fmad=false)
  get_directory_property(inherited COMPILE_OPTIONS)
  string(TOUPPER "CMAKE_CXX_FLAGS_${CMAKE_BUILD_TYPE}" flags_of_type)
  if(Kokkos_VERSION VERSION_GREATER_EQUAL 5)
    list(APPEND DEKKO_NVCC_IEEE_FLAGS --ftz=false --prec-div=true --prec-sqrt=true)
  elseif("${CMAKE_CXX_FLAGS} ${${flags_of_type}} ${inherited}" MATCHES
         "use_fast_math|ftz[= ]true|prec-(div|sqrt)[= ]false")
    # An older nvcc_wrapper may not pass on the flags that undo it.
    message(FATAL_ERROR "dekko needs IEEE 754 arithmetic: leave out nvcc's fast math "
      "(${CMAKE_MATCH_0}), or use Kokkos 5.")
  endif()
endif()

# POWER's compilers know only -mcpu.
set(DEKKO_CPU_FLAG "")
if(DEKKO_CPU AND NOT DEKKO_KOKKOS_BACKEND STREQUAL "HIP"
   AND NOT (DEKKO_CPU STREQUAL "native" AND CMAKE_CROSSCOMPILING))
  include(CheckCXXCompilerFlag)
  foreach(flag -march=${DEKKO_CPU} -mcpu=${DEKKO_CPU})
    string(MAKE_C_IDENTIFIER DEKKO_HAS${flag} is_known)
    check_cxx_compiler_flag(${flag} ${is_known})
    if(${is_known})
      set(DEKKO_CPU_FLAG ${flag})
      break()
    endif()
  endforeach()
  if(NOT DEKKO_CPU_FLAG AND NOT DEKKO_CPU STREQUAL "native")
    message(FATAL_ERROR "The compiler takes DEKKO_CPU=${DEKKO_CPU} as neither -march nor -mcpu.")
  endif()
endif()

option(DEKKO_CHECK_BOUNDS "Stop at a kernel's access outside its array; slow" OFF)

function(dekko_common_options target)
  # g++ needs the second pair to vectorise square roots and conditions. It changes no value.
  target_compile_options(${target} PRIVATE ${DEKKO_IEEE_FLAGS}
    "SHELL:-fno-math-errno -fno-trapping-math" -Wall -Wextra ${DEKKO_CPU_FLAG})
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
    # g++ 12 reports an impossible overlap inside std::string's operator+.
    target_compile_options(${target} PRIVATE -Wno-restrict)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_UNITY_BUILD)
    # g++ takes a merged file for a header.
    target_compile_options(${target} PRIVATE -Wno-subobject-linkage)
  endif()
  if(CMAKE_CXX_COMPILER_ID MATCHES "Clang|IntelLLVM")
    # Lane masks combine with & and |, and on a GPU they are bools. clang 14 takes a pair of
    # vectors for a wider one, and warns that AVX-512 would pass it otherwise.
    # The request to vectorise a loop is only a hint.
    target_compile_options(${target} PRIVATE -Wno-bitwise-instead-of-logical -Wno-psabi
      -Wno-pass-failed)
  endif()
  if(DEKKO_WERROR AND CMAKE_CURRENT_SOURCE_DIR MATCHES "/(src|python)$")
    target_compile_options(${target} PRIVATE -Werror)
  endif()
  if(DEKKO_CHECK_BOUNDS)
    target_compile_definitions(${target} PRIVATE DEKKO_CHECK_BOUNDS)
  endif()
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  # Eigen's own vector code fuses and approximates on CPUs but not on GPUs.
  target_compile_definitions(${target} PRIVATE EIGEN_DONT_VECTORIZE)
endfunction()

# For a target that links Kokkos.
function(dekko_kernel_target target)
  dekko_common_options(${target})
  if(DEKKO_NVCC_IEEE_FLAGS)
    # 20012: Eigen marks defaulted functions as __host__ __device__.
    target_compile_options(${target} PRIVATE
      ${DEKKO_NVCC_IEEE_FLAGS} --expt-relaxed-constexpr "SHELL:-Xcudafe --diag_suppress=20012")
    # g++ 12 finds fault with the visibility of lambdas in what nvcc hands it.
    target_compile_options(${target} PRIVATE -Wno-attributes)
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
