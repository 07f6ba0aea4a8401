/// How the host learns a kernel's status.
#pragma once

#include <functional>
#include <type_traits>

#include "dekko/core/table.hpp"
#include "kernel/span.hpp"

namespace dekko::kernel {

inline constexpr int most_bytes_read_back = 1024;

void read_bytes_back(const ExecutionSpace& exec, void* to, const void* on_device, int bytes,
                     const std::function<void()>& meanwhile);

/// One value from the device, once all earlier work on `exec` is done. `meanwhile` may queue more
/// work, which keeps a GPU busy while the value is on its way. It must read nothing back.
template <class T>
std::remove_const_t<T> read_back(const ExecutionSpace& exec, Span<T> on_device,
                                 const std::function<void()>& meanwhile = {}) {
  std::remove_const_t<T> value;
  static_assert(sizeof(value) <= most_bytes_read_back);
  read_bytes_back(exec, &value, checked(on_device, 1), sizeof(value), meanwhile);
  return value;
}

}  // namespace dekko::kernel
