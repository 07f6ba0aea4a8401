#include "kernel/read_back.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <memory>

#include "kernel/gpu_runtime.hpp"
#include "kernel/launch.hpp"

namespace dekko::kernel {

#if defined(DEKKO_GPU)

namespace {

/// Each byte travels in a word of its own, with this bit. So no write needs to be ordered.
constexpr unsigned arrived = 0x100;

struct SendBytes {
  Span<const std::uint8_t> from;
  Span<unsigned> page;

  DEKKO_INLINE void operator()(int i) const { page[i] = arrived | from[i]; }
};

/// This thread's own host memory that any GPU can write.
Span<unsigned> pinned_page() {
  thread_local std::unique_ptr<void, decltype(&free_pinned)> page(
      allocate_pinned(most_bytes_read_back * sizeof(unsigned)), free_pinned);
  return make_span(static_cast<unsigned*>(page.get()), most_bytes_read_back);
}

/// Watching the page is faster than a fence, and does not wait for later work. The fence is for
/// long waits, and reports a GPU that has failed.
void wait_for(const ExecutionSpace& exec, Span<const unsigned> page, int words) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(5);
  for (int i = 0; i < words; ++i) {
    while ((*static_cast<const volatile unsigned*>(&page[i]) & arrived) == 0) {
      if (Clock::now() > end) return exec.fence();
    }
  }
  std::atomic_thread_fence(std::memory_order_acquire);
}

}  // namespace

// A kernel follows the one before sooner than a copy does.
void read_bytes_back(const ExecutionSpace& exec, void* to, const void* on_device, int bytes,
                     const std::function<void()>& meanwhile) {
  const Span<unsigned> page = pinned_page();
  std::fill_n(checked(page, bytes), bytes, 0);
  const auto from = make_span(static_cast<const std::uint8_t*>(on_device), bytes);
  Kokkos::parallel_for("dekko::read_back", range_policy(exec, bytes), SendBytes{from, page});
  try {
    if (meanwhile) meanwhile();
  } catch (...) {
    exec.fence();  // Or the words might arrive during the next call.
    throw;
  }
  wait_for(exec, page, bytes);
  std::copy_n(checked(page, bytes), bytes, static_cast<std::uint8_t*>(to));
}

#else

void read_bytes_back(const ExecutionSpace& exec, void* to, const void* on_device, int bytes,
                     const std::function<void()>& meanwhile) {
  exec.fence();
  std::memcpy(to, on_device, bytes);
  if (meanwhile) meanwhile();
}

#endif

}  // namespace dekko::kernel
