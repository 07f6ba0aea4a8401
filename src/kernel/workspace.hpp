/// The memory that an algorithm keeps between calls. It only grows, up to a limit.
#pragma once

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "core/text.hpp"
#include "dekko/core/table.hpp"
#include "kernel/hardware.hpp"
#include "kernel/lanes.hpp"
#include "kernel/read_back.hpp"

namespace dekko::kernel {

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

/// The first n elements, as an unmanaged View for Kokkos's own functions.
template <class T>
View<T> view_of(Span<T> span, std::int64_t n) {
  return View<T>(checked(span, n), n);
}

/// An array in a workspace, followed by `lane_padding` spare elements.
template <class T>
class Buffer {
 public:
  Buffer(Workspace& workspace, std::string label)
      : workspace_(workspace), label_(std::move(label)) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  /// Over the elements that were last reserved, however many more there is room for.
  Span<T> span() const { return make_span(view_.data(), size_, size_ > 0 ? lane_padding : 0); }
  /// Over the capacity, for a pool that takes what fits.
  Span<T> whole() const {
    return make_span(view_.data(), capacity(), capacity() > 0 ? lane_padding : 0);
  }
  std::int64_t capacity() const { return std::max<std::int64_t>(allocated() - lane_padding, 0); }
  /// The largest size that `reserve` would grant now.
  std::int64_t largest() const {
    return workspace_.available() / bytes(1) - lane_padding + allocated();
  }

  /// Room for n elements. Growing loses the contents, and adds up to an eighth so that batches of
  /// about one size do not each allocate. Throws MemoryLimitError and leaves the buffer as it was.
  Span<T> reserve(const ExecutionSpace& exec, std::int64_t n) {
    if (n > capacity()) grow(exec, n);
    size_ = n;
    return span();
  }

  /// As `reserve`, but keeps the first `kept` elements. Fences `exec` if it grows.
  Span<T> extend(const ExecutionSpace& exec, std::int64_t n, std::int64_t kept) {
    if (n <= capacity()) return reserve(exec, n);
    const View<T> old = view_;
    Kokkos::deep_copy(exec, view_of(reserve(exec, n), kept), View<T>(old.data(), kept));
    exec.fence();
    return span();
  }

  void release() {
    workspace_.add(-bytes(allocated()));
    view_ = {};
    size_ = 0;
  }

 private:
  static std::int64_t bytes(std::int64_t n) { return n * static_cast<std::int64_t>(sizeof(T)); }
  std::int64_t allocated() const { return static_cast<std::int64_t>(view_.size()); }

  void grow(const ExecutionSpace& exec, std::int64_t n) {
    if (n > largest()) workspace_.exceed(bytes(n + lane_padding - allocated()));
    const std::int64_t size = n + std::min(n, largest() - n) / 8 + lane_padding;
    release();
    view_ = View<T>(Kokkos::view_alloc(exec, Kokkos::WithoutInitializing, label_), size);
    prefer_huge_pages(view_.data(), bytes(size));
    workspace_.add(bytes(size));
  }

  Workspace& workspace_;
  std::string label_;
  View<T> view_;
  std::int64_t size_ = 0;
};

/// Puts `values` into `buffer` and fences `exec`. For small tables that are made once.
template <class T>
Span<const T> upload(const ExecutionSpace& exec, Buffer<T>& buffer, const std::vector<T>& values) {
  const Span<T> on_device = buffer.reserve(exec, static_cast<std::int64_t>(values.size()));
  detail::copy_in(exec, view_of(on_device, std::ssize(values)), values);
  exec.fence();
  return on_device;
}

/// n values of the host where kernels can read them: in place on a CPU, or else in `buffer`, by a
/// copy that is queued on `exec`.
template <class T>
Span<const T> mirror(const ExecutionSpace& exec, Buffer<T>& buffer, const T* values,
                     std::int64_t n) {
  if (!on_gpu || n == 0) return make_span(values, n);
  const Span<T> copy = buffer.reserve(exec, n);
  Kokkos::deep_copy(exec, view_of(copy, n), detail::HostSpan<const T>(values, n));
  return copy;
}

}  // namespace dekko::kernel
