/// Threads for host work that runs beside the kernels, such as reading.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <future>
#include <vector>

namespace dekko::core {

/// f(i) for each i < n, on this thread and up to `threads` - 1 others. If calls throw, the error of
/// the lowest i is passed on.
template <class F>
void on_threads(std::int64_t n, int threads, const F& f) {
  std::atomic<std::int64_t> next = 0;
  std::atomic<bool> failed = false;
  std::vector<std::exception_ptr> errors(n);
  const auto work = [&] {
    for (std::int64_t i = 0; !failed && (i = next++) < n;) {
      try {
        f(i);
      } catch (...) {
        errors[i] = std::current_exception();
        failed = true;
      }
    }
  };
  std::vector<std::future<void>> others;
  for (int i = 1; i < std::min<std::int64_t>(threads, n); ++i) {
    others.push_back(std::async(std::launch::async, work));
  }
  work();
  others.clear();
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace dekko::core
