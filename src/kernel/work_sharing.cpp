#include "kernel/work_sharing.hpp"

#include <array>
#include <atomic>

#include "kernel/launch.hpp"

namespace dekko::kernel {

#if !defined(KOKKOS_ENABLE_CUDA) && !defined(KOKKOS_ENABLE_HIP)
void share_among_threads(const char* label, const ExecutionSpace& exec, int tasks,
                         const std::function<void(int, int)>& run) {
  struct alignas(128) Share {
    std::atomic<std::int64_t> taken;
    int end;
  };
  constexpr int most_shares = 64, chunks_per_thread = 64;
  const int threads = min(exec.concurrency(), tasks), n = min(threads, most_shares);
  const int chunk = ceil_div(tasks, threads * chunks_per_thread);
  std::array<Share, most_shares> shares;  // The launch returns only when it is done.
  for (std::int64_t i = 0; i < n; ++i) {
    shares[i].taken = i * tasks / n;
    shares[i].end = static_cast<int>((i + 1) * tasks / n);
  }
  Kokkos::parallel_for(label, range_policy(exec, threads), [&](int thread) {
    for (int i = 0; i < n; ++i) {
      Share& share = shares[(thread * n / threads + i) % n];
      while (share.taken < share.end) {
        const std::int64_t first = share.taken.fetch_add(chunk);
        if (first < share.end)
          run(static_cast<int>(first),
              static_cast<int>(min<std::int64_t>(first + chunk, share.end)));
      }
    }
  });
}
#endif

}  // namespace dekko::kernel
