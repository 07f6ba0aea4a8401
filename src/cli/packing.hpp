/// Anything that an Archive takes, to and from one buffer.
#pragma once

#include <algorithm>
#include <span>
#include <stdexcept>
#include <vector>

#include "cli/archive.hpp"

namespace dekko::cli {

using Bytes = std::vector<char>;

template <class... Members>
std::size_t packed_size(Members&... members) {
  std::size_t total = 0;
  Archive([&](char* /*data*/, std::size_t size) { total += size; })(members...);
  return total;
}

template <class... Members>
Bytes pack(Members&... members) {
  Bytes bytes(packed_size(members...));
  char* next = bytes.data();
  Archive([&](char* data, std::size_t size) { next = std::copy_n(data, size, next); })(members...);
  return bytes;
}

/// Returns the bytes that follow the members.
template <class... Members>
std::span<const char> unpack(std::span<const char> bytes, Members&... members) {
  Archive([&](char* data, std::size_t size) {
    if (size > bytes.size()) throw std::runtime_error("another build of dekko made these results");
    std::copy_n(bytes.data(), size, data);
    bytes = bytes.subspan(size);
  })(members...);
  return bytes;
}

}  // namespace dekko::cli
