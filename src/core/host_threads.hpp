/// Threads for host work that runs beside the kernels, such as reading.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

namespace dekko::core {

/// f(i) for each i < n, on this thread and up to `threads` - 1 others. If calls throw, the error of
/// the lowest i is passed on.
void on_threads(std::int64_t n, int threads, const std::function<void(std::int64_t)>& f);

/// f(first, end) for stretches that together are 0 to n, each long enough to pay for a thread.
template <class F>
void rows_on_threads(std::int64_t n, int threads, const F& f) {
  constexpr std::int64_t stretch = 1 << 16;
  on_threads((n + stretch - 1) / stretch, threads,
             [&](std::int64_t i) { f(i * stretch, std::min(n, (i + 1) * stretch)); });
}

}  // namespace dekko::core
