/// pread and pwrite of all the bytes, however few each call moves.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace dekko::io {

inline constexpr int ends_early = -1;

/// Reads into `bytes`, or writes them if they are const. Returns 0, errno or `ends_early`.
template <class Byte>
[[nodiscard]] int transfer_at(int descriptor, std::int64_t offset, std::span<Byte> bytes) {
  static_assert(sizeof(Byte) == 1);
  while (!bytes.empty()) {
    ssize_t moved = 0;
    if constexpr (std::is_const_v<Byte>) {
      moved = ::pwrite(descriptor, bytes.data(), bytes.size(), offset);
    } else {
      moved = ::pread(descriptor, bytes.data(), bytes.size(), offset);
    }
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return moved < 0 ? errno : ends_early;
    bytes = bytes.subspan(moved);
    offset += moved;
  }
  return 0;
}

}  // namespace dekko::io
