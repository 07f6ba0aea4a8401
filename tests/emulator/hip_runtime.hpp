/// The part of HIP that dekko uses, on top of the emulator.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "emulator/emulator.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the names are HIP's.
#define threadIdx (::emulator::thread_index)
#define __ballot ::emulator::ballot
#define __popcll __builtin_popcountll
#define __builtin_amdgcn_wave_barrier ::emulator::wave_barrier
#define __builtin_amdgcn_fence(order, scope) static_cast<void>(0)
/// For its one use, in kernel::on_chip<T>, where it takes the place of the variable.
#define __shared__                                                    \
  return *static_cast<T*>(::emulator::on_chip(typeid(T), sizeof(T))); \
  static

/// A width says that the whole wave takes part, without which an NVIDIA GPU would hang.
template <class T>
[[gnu::always_inline]] inline T __shfl(T value, int lane, int width = 0) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  bits = emulator::shuffle(bits, lane & (emulator::wave_width - 1), width != 0);
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

template <class T>
[[gnu::always_inline]] inline T __shfl_up(T value, int by) {
  const auto lane = static_cast<int>(threadIdx.x);
  return __shfl(value, lane < by ? lane : lane - by, emulator::wave_width);
}

template <class T>
[[gnu::always_inline]] inline T __shfl_xor(T value, int flipped) {
  return __shfl(value, static_cast<int>(threadIdx.x) ^ flipped, emulator::wave_width);
}

template <class T>
T atomicAdd(T* to, std::type_identity_t<T> value) {
  return std::exchange(*to, *to + value);
}

inline int atomicOr(int* to, int bits) { return std::exchange(*to, *to | bits); }

using hipDeviceProp_t = emulator::Properties;
using hipError_t = int;
enum { hipSuccess, hipErrorNotSupported, hipHostRegisterDefault, hipHostMallocPortable };

// There is one device, which locks no pages.
inline int hipGetDeviceCount(int* count) { return *count = 1, hipSuccess; }
inline int hipGetDevice(int* device) { return *device = 0, hipSuccess; }
inline int hipSetDevice(int device) { return device == 0 ? hipSuccess : hipErrorNotSupported; }
inline int hipHostRegister(void*, std::size_t, int) { return hipErrorNotSupported; }
inline int hipHostUnregister(void*) { return hipErrorNotSupported; }
inline int hipHostMalloc(void** memory, std::size_t bytes, int) {
  return *memory = ::operator new(bytes), hipSuccess;
}
inline int hipHostFree(void* memory) { return ::operator delete(memory), hipSuccess; }
inline int hipGetLastError() { return hipSuccess; }
inline const char* hipGetErrorString(int) { return "not supported"; }
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
