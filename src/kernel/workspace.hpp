/// The memory that an algorithm keeps between calls. It only grows, up to a limit.
#pragma once

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "core/text.hpp"
#include "dekko/core/table.hpp"
#include "kernel/lanes.hpp"

namespace dekko::core {

/// Counts the bytes of one algorithm's buffers against its limit.
class Workspace {
 public:
  explicit Workspace(std::int64_t limit) : limit_(limit) {
    if (limit <= 0) refuse("the memory limit must be positive, got ", limit);
  }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  std::int64_t limit() const { return limit_; }
  std::int64_t available() const { return limit_ - used_; }

  void add(std::int64_t bytes) { used_ += bytes; }

  [[noreturn]] void exceed(std::int64_t more_bytes) const {
    throw MemoryLimitError(concat("needs a workspace of at least ", mebibytes(used_ + more_bytes),
                                  ", over its limit of ", mebibytes(limit_)));
  }

 private:
  std::int64_t limit_;
  std::int64_t used_ = 0;
};

/// An array in a workspace, followed by `lane_padding` spare elements.
template <class T>
class Buffer {
 public:
  Buffer(Workspace& workspace, std::string label)
      : workspace_(workspace), label_(std::move(label)) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  T* data() const { return view_.data(); }
  std::int64_t capacity() const { return std::max<std::int64_t>(allocated() - lane_padding, 0); }
  /// The largest size that `reserve` would grant now.
  std::int64_t largest() const {
    return workspace_.available() / bytes(1) - lane_padding + allocated();
  }

  /// Room for n elements. Growing loses the contents, and adds up to an eighth so that batches of
  /// about one size do not each allocate. Throws MemoryLimitError and leaves the buffer as it was.
  T* reserve(const ExecutionSpace& exec, std::int64_t n) {
    if (n <= capacity()) return data();
    if (n > largest()) workspace_.exceed(bytes(n + lane_padding - allocated()));
    const std::int64_t size = n + std::min(n, largest() - n) / 8 + lane_padding;
    release();
    view_ = View<T>(Kokkos::view_alloc(exec, Kokkos::WithoutInitializing, label_), size);
    workspace_.add(bytes(size));
    return data();
  }

  /// As `reserve`, but keeps the first `kept` elements. Fences `exec` if it grows.
  T* extend(const ExecutionSpace& exec, std::int64_t n, std::int64_t kept) {
    if (n <= capacity()) return data();
    const View<T> old = view_;
    Kokkos::deep_copy(exec, View<T>(reserve(exec, n), kept), View<T>(old.data(), kept));
    exec.fence();
    return data();
  }

  void release() {
    workspace_.add(-bytes(allocated()));
    view_ = {};
  }

 private:
  static std::int64_t bytes(std::int64_t n) { return n * static_cast<std::int64_t>(sizeof(T)); }
  std::int64_t allocated() const { return static_cast<std::int64_t>(view_.size()); }

  Workspace& workspace_;
  std::string label_;
  View<T> view_;
};

/// Copies one value from the device, after all earlier work on `exec`. Fences `exec`.
template <class T>
T read_back(const ExecutionSpace& exec, const T* on_device) {
  T value;
  Kokkos::deep_copy(exec, detail::HostSpan<T>(&value, 1), View<const T>(on_device, 1));
  exec.fence();
  return value;
}

/// Puts `values` into `buffer` and fences `exec`. For small tables that are made once.
template <class T>
const T* upload(const ExecutionSpace& exec, Buffer<T>& buffer, const std::vector<T>& values) {
  T* on_device = buffer.reserve(exec, static_cast<std::int64_t>(values.size()));
  detail::copy_in(exec, View<T>(on_device, values.size()), values);
  exec.fence();
  return on_device;
}

}  // namespace dekko::core
