/// Threads that work on one irregular task, such as a search through a graph: a ThreadGroup, a Team
/// or a Subwarp.
///
/// On a GPU each is many threads. On a CPU it is one, which has its task to itself, so that its
/// atomic operations are plain ones there.
#pragma once

#include <Kokkos_Core.hpp>
#include <climits>

#include "kernel/scratch.hpp"

namespace dekko::kernel {

/// Threads that share loops, and cannot wait for each other.
class ThreadGroup {
 public:
  DEKKO_INLINE ThreadGroup(int rank, int size) : rank_(rank), size_(size) {}

  DEKKO_INLINE int rank() const { return on_gpu ? rank_ : 0; }
  DEKKO_INLINE int size() const { return on_gpu ? size_ : 1; }
  DEKKO_INLINE bool leads() const { return rank() == 0; }

  /// f(i) for begin <= i < end, shared out.
  template <class F>
  DEKKO_INLINE void for_each(int begin, int end, const F& f) const {
    DEKKO_ROLLED
    for (int i = begin + rank(); i < end; i += size()) f(i);
  }

  /// The same for those i that pass a test. A thread makes many tests first, so that the
  /// threads of a warp make their calls of `f` together.
  template <class Test, class F>
  DEKKO_INLINE void for_each_if(int begin, int end, const Test& test, const F& f) const {
    DEKKO_ROLLED
    for (int first = begin + rank(); first < end; first += 32 * size()) {
      unsigned passed = 0, bit = 1;
      DEKKO_ROLLED
      for (int i = first; i < end && bit != 0; i += size(), bit += bit) passed |= test(i) ? bit : 0;
      DEKKO_ROLLED
      for (; passed != 0; passed &= passed - 1) f(first + lowest_bit(passed) * size());
    }
  }

  /// f(value) for the values list[i], begin <= i < end, where test(look_up(value)). Those two take
  /// lanes, of which idle ones hold 0 or repeat a value, and must not combine them. A thread makes
  /// several tests first, `Overlapped` on a GPU, so that their loads overlap and no branch is
  /// mispredicted. So `f` must not count on the test still holding.
  template <int Overlapped = 4, class LookUp, class Test, class F>
  DEKKO_INLINE void for_each_match(Span<const int> list, int begin, int end, const LookUp& look_up,
                                   const Test& test, const F& f) const {
    constexpr int most = on_gpu ? Overlapped : 32;
    DEKKO_ROLLED
    for (int first = begin + rank(); first < end; first += most * size()) {
      unsigned passed = 0;
#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)
      int k = 0;
      in_stages(
          items_from<most>(first, end), [&](int i) { return list[i]; }, look_up, test,
          [&](bool passes) {
            passed |= static_cast<unsigned>(passes & (first + k * size() < end)) << k;
            ++k;
          });
#else
      for_each_step(min(most, end - first), [&](int step, Mask live) {
        passed |= ballot(test(look_up(load(list + first + step, live))) & live) << step;
      });
#endif
      DEKKO_ROLLED
      for (; passed != 0; passed &= passed - 1) f(list[first + lowest_bit(passed) * size()]);
    }
  }

  /// Takes each i, begin <= i < end, through some stages, but perhaps more than once, which lets a
  /// GPU overlap their loads. Each stage takes the result of the one before.
  template <int Overlapped, class... Stages>
  DEKKO_INLINE void for_each_at_least_once(int begin, int end, const Stages&... stages) const {
    constexpr int most = on_gpu ? Overlapped : 1;
    DEKKO_ROLLED
    for (int first = begin + rank(); first < end; first += most * size())
      in_stages(items_from<most>(first, end), stages...);
  }

  /// f(fetch(i)) for begin <= i < end, shared out. A GPU makes `Overlapped` fetches at once.
  template <int Overlapped, class Fetch, class F>
  DEKKO_INLINE void for_each_overlapped(int begin, int end, const Fetch& fetch, const F& f) const {
    constexpr int most = on_gpu ? Overlapped : 1;
    DEKKO_ROLLED
    for (int first = begin + rank(); first < end; first += most * size()) {
      int k = 0;
      in_stages(items_from<most>(first, end), fetch, [&](const auto& value) {
        if (first + k++ * size() < end) f(value);
      });
    }
  }

  /// f(i, subwarp), where a subwarp of `Width` threads shares the inner loop of item i.
  template <int Width, class F>
  DEKKO_INLINE void for_each_in_subwarps(int begin, int end, const F& f) const {
    constexpr int width = on_gpu ? Width : 1;
    const ThreadGroup subwarp(rank() % width, width);
    constexpr int per_warp = on_gpu ? 32 / width : 1;
    const int own = rank() / width % per_warp;
    ThreadGroup(rank() / width - own, size() / width).for_each(begin, end, [&](int first) {
      if (first + own < end) f(first + own, subwarp);
#if defined(__CUDA_ARCH__)
      __syncwarp();  // After a loop of atomic operations, a warp would stay in pieces.
#endif
    });
  }

  /// (*counter)++. The threads of a CUDA warp that share a counter make one atomic operation.
  DEKKO_INLINE static int next(int* counter) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
    const unsigned peers =
        __match_any_sync(__activemask(), reinterpret_cast<std::uintptr_t>(counter));
    const unsigned lane = (threadIdx.y * blockDim.x + threadIdx.x) % wave_width;
    const int before = popcount(peers & ((1U << lane) - 1));
    const int first = before == 0 ? atomicAdd(counter, popcount(peers)) : 0;
    return __shfl_sync(peers, first, lowest_bit(peers)) + before;
#else
    return increment(counter);
#endif
  }

  /// Returns the old value.
  template <class T>
  DEKKO_INLINE static T compare_exchange(T* to, T expected, T desired) {
#if defined(__CUDA_ARCH__)
    return atomicCAS(to, expected, desired);  // Kokkos's hides from nvcc what lies on the chip.
#else
    if (on_gpu) return Kokkos::atomic_compare_exchange(to, expected, desired);
    const T old = *to;
    if (old == expected) *to = desired;
    return old;
#endif
  }

  /// The same if `wanted`, for a value that was just seen there. A CPU spares the branch.
  DEKKO_INLINE static int compare_exchange_if(bool wanted, int* to, int seen, int desired) {
    if (on_gpu) return wanted ? compare_exchange(to, seen, desired) : seen;
    *to = seen ^ ((seen ^ desired) & -static_cast<int>(wanted));
    return seen;
  }

  /// compare_exchange(to, -1, value) among values >= -1, which a CPU does without a branch.
  DEKKO_INLINE static int take_if_free(int* to, int value) {
    if (on_gpu) return compare_exchange(to, -1, value);
    const int old = *to;
    *to = old & (value | ~(old >> 31));
    return old;
  }

  /// Returns the old value.
  DEKKO_INLINE static int add(int* to, int value) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
    return atomicAdd(to, value);
#else
    const int old = *to;
    *to = old + value;
    return old;
#endif
  }

  /// *to |= bits.
  DEKKO_INLINE static void set_bits(int* to, int bits) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
    atomicOr(to, bits);
#else
    *to |= bits;
#endif
  }

  /// list[(*length)++] = value, if `wanted`. A CPU spares the branch while the list has `room`, and
  /// may then spoil the place behind its end.
  DEKKO_INLINE static void append_if(bool wanted, Span<int> list, int* length, int room,
                                     int value) {
    if (on_gpu ? wanted : *length < room) list[add(length, static_cast<int>(wanted))] = value;
  }

  /// Reads a value that other threads may be changing.
  template <class T>
  DEKKO_INLINE static T peek(const T* from) {
    return on_gpu ? *static_cast<const volatile T*>(from) : *from;
  }

 private:
  /// This thread's next N items, where those past the end repeat its first.
  template <int N>
  DEKKO_INLINE Kokkos::Array<int, N> items_from(int first, int end) const {
    Kokkos::Array<int, N> items;
    for (int k = 0; k < N; ++k)
      items[k] = k == 0 || first + k * size() < end ? first + k * size() : first;
    return items;
  }

  /// All values go through a stage before any goes on. Given whole chains of loads, nvcc leaves
  /// them one after the other.
  template <class T, std::size_t N, class Stage, class... Later>
  DEKKO_INLINE static void in_stages(const Kokkos::Array<T, N>& values, const Stage& stage,
                                     const Later&... later) {
    if constexpr (sizeof...(later) == 0) {
      for (std::size_t k = 0; k < N; ++k) stage(values[k]);
    } else {
      Kokkos::Array<decltype(stage(values[0])), N> results;
      for (std::size_t k = 0; k < N; ++k) results[k] = stage(values[k]);
      in_stages(results, later...);
    }
  }

  int rank_;
  int size_;
};

/// A Kokkos team, with all lanes of its waves as threads.
class Team : public ThreadGroup {
 public:
  using Member = Kokkos::TeamPolicy<ExecutionSpace>::member_type;

  DEKKO_INLINE explicit Team(const Member& member)
      : ThreadGroup(member.team_rank() * for_each_workers + for_each_worker(),
                    member.team_size() * for_each_workers),
        member_(&member),
        wave_(uniform(member.team_rank())) {}
  /// One wave by itself.
  DEKKO_INLINE Team() : ThreadGroup(for_each_worker(), for_each_workers) {}

  /// This wave's number, and theirs in all. Both are uniform.
  DEKKO_INLINE int wave() const { return wave_; }
  DEKKO_INLINE int waves() const { return size() / for_each_workers; }

  DEKKO_INLINE void barrier() const {
    if (on_gpu && member_ != nullptr) return member_->team_barrier();
    ballot(all_lanes());  // Lanes that have diverged meet here.
    sync_wave();
  }

  /// The next number of a queue that all teams share. The team shares the word that passes it on.
  DEKKO_INLINE int take(int* taken, int& word) const {
    if (leads()) word = Kokkos::atomic_fetch_add(taken, 1);
    barrier();
    const int number = peek(&word);
    barrier();
    return number;
  }

  /// The team's one `T`, which is not initialized: on the chip of a GPU, or else `on_stack`.
  template <class T>
  DEKKO_INLINE static T& shared([[maybe_unused]] T& on_stack) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
    return on_chip<T>();
#else
    return on_stack;
#endif
  }

 private:
  const Member* member_ = nullptr;
  int wave_ = 0;
};

/// For code that takes a Team, where the compiler should know that it is one wave.
struct OneWave : ThreadGroup {
  DEKKO_INLINE OneWave() : ThreadGroup(for_each_worker(), for_each_workers) {}

  DEKKO_INLINE static int wave() { return 0; }
  DEKKO_INLINE static int waves() { return 1; }
  DEKKO_INLINE static void barrier() { sync_wave(); }
};

/// What `merge_waves` takes of a GPU's chip, for each wave.
inline constexpr int merged_words = 32;

/// Merges a uniform value of each wave, pairwise, by `own.merge(other)`. For up to four waves.
template <class T, class Waves>
DEKKO_INLINE T merge_waves(const Waves& team, T own) {
  static_assert(sizeof(T) <= merged_words * sizeof(int) && waves_per_team <= 4);
  if (team.waves() == 1) return own;
  const Span<T> all = span_cast<T>(on_chip_words<merged_words>(team.wave(), team.waves()));
  once([&] { all[team.wave()] = own; });
  team.barrier();
  own = all[0];
  own.merge(all[1]);
  if (team.waves() > 2) {
    T later = all[2];
    later.merge(all[3]);
    own.merge(later);
  }
  team.barrier();
  return own;
}

/// A few neighbouring lanes of a GPU's wave that share a task, and wait only for each other.
class Subwarp : public ThreadGroup {
 public:
  /// In wave code or a team. `width` is a power of two up to `for_each_workers`.
  DEKKO_INLINE explicit Subwarp(int width)
      : ThreadGroup(for_each_worker() & (width - 1), width), width_(width) {}

  /// Few tasks get more than `least` of a GPU's threads each, which would else be idle.
  static int width_for(int tasks, int threads, int least) {
    int width = least;
    while (on_gpu && width < 32 && tasks <= threads / (2 * width)) width *= 2;
    return width;
  }

  /// Orders the subwarp's writes before its later reads. Returns the lanes that go on together.
  DEKKO_INLINE unsigned sync() const {
#if defined(__CUDA_ARCH__)
    // A mask for each subwarp would split the warp, so whole ones that are here together share one.
    const unsigned here = __activemask();
    const unsigned together = __all_sync(here, (here & lanes()) == lanes()) ? here : lanes();
    __syncwarp(together);
    return together;
#else
    sync_wave();
    return ~0U;
#endif
  }

  /// Runs f on the leader, after the subwarp's earlier work, and tells all its result.
  template <class F>
  DEKKO_INLINE auto lead(const F& f) const {
    sync();
    decltype(f()) result{};
    if (leads()) result = f();
    return from(result, first_lane(), sync());
  }

  /// Each thread's `own.merge(other)` over all, where the order does not matter.
  template <class T>
  DEKKO_INLINE T merged(T own) const {
    const unsigned together = sync();
    DEKKO_ROLLED
    for (int by = 1; on_gpu && by < width_; by *= 2)
      own.merge(from(own, for_each_worker() ^ by, together));
    return own;
  }

 private:
  DEKKO_INLINE int first_lane() const { return for_each_worker() & -width_; }
  DEKKO_INLINE unsigned lanes() const { return ~0U >> (32 - width_) << first_lane(); }

  template <class T>
  DEKKO_INLINE T from(T value, [[maybe_unused]] int lane,
                      [[maybe_unused]] unsigned together) const {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
    int words[sizeof(T) / sizeof(int)];  // NOLINT(modernize-avoid-c-arrays)
    memcpy(words, &value, sizeof(T));
    for (int& word : words) {
      word = DEKKO_BY_VENDOR(__shfl_sync(together, word, lane), __shfl(word, lane), word);
    }
    memcpy(static_cast<void*>(&value), words, sizeof(T));
#endif
    return value;
  }

  int width_;
};

template <class Body>
struct TeamKernel {
  Body body;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team::Member& member) const {
    body(member.league_rank(), Team(member));
  }
};

/// body(task, team) for each task < tasks. A GPU's teams have `threads` threads: whole waves, and
/// at most `Threads`.
template <int Threads, class Body>
void launch_teams(const char* label, const ExecutionSpace& exec, int tasks, const Body& body,
                  [[maybe_unused]] int threads = Threads) {
  if (tasks <= 0) return;
  if constexpr (on_gpu) {
    using Policy = Kokkos::TeamPolicy<ExecutionSpace, Kokkos::LaunchBounds<Threads, 1>>;
    check_wave_width(exec);
    const Policy policy(exec, tasks, threads / wave_width, wave_width);
    Kokkos::parallel_for(label, light_weight(policy), TeamKernel<Body>{body});
  } else {
    launch_waves(label, exec, tasks, [&body](int task) { body(task, Team()); });
  }
}

template <class Body>
struct ThreadGroupKernel {
  Body body;
  int first;
  int size;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(int i) const {
    body(first + i / size, ThreadGroup(i % size, size));
  }
};

/// body(task, threads) for each task < tasks, with no barriers. A GPU's groups span blocks: they
/// have about `wanted` threads, or fewer if the launch fills the device many times anyway.
/// Large groups keep few tasks in the cache at once.
template <class Body>
void launch_thread_groups(const char* label, const ExecutionSpace& exec, int tasks, int wanted,
                          const Body& body) {
  if (tasks <= 0) return;
  if constexpr (on_gpu) {
    const int size = ceil_div(clamp(16 * exec.concurrency() / tasks, 1, max(wanted, 1)), 32) * 32;
    const int most = INT_MAX / size;
    for (int first = 0; first < tasks; first += min(most, tasks - first)) {
      Kokkos::parallel_for(label, range_policy(exec, min(most, tasks - first) * size),
                           ThreadGroupKernel<Body>{body, first, size});
    }
  } else {
    // Waves even out tasks of unequal cost.
    launch_waves(label, exec, tasks, ThreadGroupKernel<Body>{body, 0, 1});
  }
}

/// Two counts in one word, which one atomic operation updates.
using CountPair = unsigned long long;  // NOLINT(google-runtime-int): the type of GPU atomics.

/// Returns the old value. Under CUDA, Kokkos adds this type by a loop of retries, which is
/// thousands of times slower when a whole launch contends.
DEKKO_INLINE CountPair add_pair(CountPair* to, CountPair value) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  return atomicAdd(to, value);
#else
  return Kokkos::atomic_fetch_add(to, value);
#endif
}

/// An atomic maximum that seldom writes, for a value that a whole launch shares.
template <class T>
DEKKO_INLINE void raise_to(T* maximum, T value) {
  if (value > *static_cast<volatile T*>(maximum)) Kokkos::atomic_fetch_max(maximum, value);
}

}  // namespace dekko::kernel
