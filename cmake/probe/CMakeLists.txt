# Configures only if an installed Kokkos suits DEKKO_BACKEND. Used by scripts/setup.
cmake_minimum_required(VERSION 3.22)
project(kokkos_probe CXX)
set(CMAKE_CXX_STANDARD 20)
include(../RequireKokkos.cmake)
