/// Lanes: one body of code for a CPU's vector unit and a GPU's warp. This is the contract that
/// lanes/cpu and lanes/gpu both keep. docs/kernels.md introduces it.
///
/// A *wave* is `wave_width` lanes that step together. On a CPU it is one thread, and Floats, Ints,
/// Words (unsigned), Doubles and Mask are vectors. On a GPU it is a warp, and they are scalars, one
/// in each thread. Plain scalars in wave code are *uniform*: they hold the same value in all lanes,
/// and only they may decide branches and loops. Lanes have the usual arithmetic and the functions
/// of math.hpp; masks have &, | and !. Comparing Doubles gives a DoubleMask.
///
/// Each lane by itself:
///
///     lane_index()                     0, 1, 2, ...
///     splat(x)                         x in every lane
///     to_int, to_float, to_double      conversions; to_int truncates
///     as_mask(double_mask)             the Mask of the same lanes
///     high_word, low_word, from_words  the halves of a double's bits
///     one_if(mask), count_if(n, mask)  1 or 0; n += one_if(mask), in one instruction
///     set_unless(word, bits, mask)     word |= bits in the unset lanes, likewise
///     at_most(x, limit), at_least      min and max with a limit that is not NaN, which is faster
///     blend(mask, a, b), only(mask, a) mask ? a : b and mask ? a : 0, without testing the mask
///     but(mask, except)                mask & !except, likewise
///     count_bits(word)                 the number of its set bits
///     append_sign(word, x)             twice the word, plus the sign bit of x
///     with_sign_of(size, sign)         for a positive size
///     quotient_where(mask, a, b)       a / b in the set lanes, and 0 in the others
///     root_of_positive(doubles)        the square root, or 0 for a number that is not positive
///     philox_lanes(keys, counters...)  turns each into its block; several overlap their rounds
///
/// Across the lanes:
///
///     ballot(mask)                     a uniform word with a bit for each set lane
///     broadcast(value, lane)           that lane's value, uniform
///     shift_up(value, by, fill)        the value of the lane `by` lower, or `fill`
///     exchange(value, bit)             the value of the lane whose number differs in that bit
///     any(mask), count(mask)           uniform
///     reduce_min, reduce_max           uniform
///     sync_wave()                      orders the lanes' writes before later reads
///
/// Memory, where p is a Span. (*) may also read or overwrite `lane_padding` elements that follow.
///
///     load(p, mask)                    p[lane], or 0 in an unset lane, which reads nothing
///     load_whole(p), store_whole(p, x) p[lane] in all lanes
///     load_front(p, mask)              Quads p[lane], for a mask of leading lanes (*)
///     store_front(p, value, mask)      p[lane] = value, for a mask of leading lanes (*)
///     store_where(p, first, x, mask)   p[first + lane] = x in set lanes; may rewrite the others
///     Compaction(mask).store(p, value) the set lanes' values, packed at p (*)
///     gather(p, index)                 p[index]; every lane's index must be valid
///     gather_widened, gather_words     the same of narrow unsigned integers; of four-word records,
///                                      whose index is not negative
///     gather_pairs                     the same of a record's first two doubles
///     scatter(p, index, value, mask)   p[index] = value in set lanes
///     load_doubles(p, n), load_bytes   p[lane] widened, or 0 from lane n on, which reads nothing
///     store_first(p, value, n)         p[lane] = value, narrowed, below lane n; writes no more
///     load(p, first, mask)             load(p + first, mask), with less addressing; load_front and
///                                      Compaction's store too
///     load_doubles(p, first, end), store_first(p, value, first, end)
///                                      the same of p + first and end - first, with less addressing
///     load_widened(p, mask, end)       unsigned p[lane] in set lanes; reads nothing from `end` on
///     prefetch(p)                      a hint for one element, which is taken if `prefetches`
///     prefetch_bytes(p, bytes)         a hint that up to 4 KiB will be read soon
///     prefetch_rows(p, pitch, n, bytes)   the same for n short rows
///
/// Scalar code whose loads lie in branches, or depend on each other, waits for memory at each. A
/// GPU waits only once if the code first touches all that it will read. A CPU does nothing.
///
///     touch(p, wanted)                 starts to bring the 32 bytes around *p to the first cache
///     await(touch(p) | touch(q))       waits for them
///
/// Copies by a whole wave. The first two may overwrite `copy_padding` more bytes.
///
///     copy_bytes(to, from, n, end)     between separate arrays; reads nothing from `end` on
///     repeat_bytes(to, distance, n)    to[i] = to[i - distance] for i = 0 to n - 1, in that order
///     store_by_lane(to, stride, words) to[lane * stride + i] = words[i], for 8 words; `to` is
///                                      aligned to 16 bytes, and `stride` is a multiple of 8
///
/// Scalar code inside wave code. for_each and once end with sync_wave.
///
///     for_each(n, f)                   f(i) for i < n, shared out in any order
///     for_each_independent(a, b, f)    the same for a <= i < b, where a compiler may vectorise f
///     for_each_worker()                which of `for_each_workers` runs this f(i)
///     increment(&counter)              counter++, safe among the calls of one for_each
///     once(f)                          run once; a result is uniform
///     map_lanes(f, lanes...)           Ints: f(values...) for each lane
///     for_first_lanes(n, f, lanes...)  f(values...) for each lane below n, as in for_each
///     gather_doubles(index, f)         Doubles: f(index) for each lane
///     replace_where(mask, x, f, a...)  Floats: x, but f(a...) in the set lanes
///
/// A *block* is the `block_width` lanes that one thread holds: a vector on a CPU, and one number on
/// a GPU. These work in scalar code too, where a GPU's threads may have diverged.
///
///     load_block(p)                    the Floats p[0], p[1], ...
///     lane_in_block()                  0, 1, 2, ...
///     block_min, block_max             of Doubles that are not NaN
///     in_block(x, lane)                that lane's value
///     any_in_block(double_mask)        also takes a bool
///     block_bits(mask)                 a bit for each set lane
///     lowest_in_block(bits)            the first lane of such bits, of which one is set
///     gather_near(p, index)            p[index modulo two blocks]; may read all of both
///
/// The fastest operations on Floats that the hardware has. Their bits differ between backends, so
/// only a result that is guarded by an error bound may depend on them. lanes/approximate.hpp adds
/// elementary functions.
///
///     approx_fma(a, b, c)              a b + c, fused or not
///     approx_quotient(a, b)            within 1.5 * 2^-23, relative, far from under- and overflow
///     approx_sqrt(x)                   within 2^-23, likewise
///     approx_inverse_sqrt(x)           within 3 * 2^-23, likewise
///     approx_max(a, b)                 either of them if one is NaN
///     approx_uniform(word)             (word + 1/2) / 2^32, within 2^-23, relative
#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>

#include "dekko/core/math.hpp"
#include "dekko/core/random.hpp"
#include "kernel/span.hpp"

/// Unrolls the next loop, of up to 32 rounds, so that the arrays it indexes stay in registers.
#if defined(__CUDA_ARCH__) || defined(__clang__)
#define DEKKO_UNROLLED _Pragma("unroll")
#elif defined(__CUDACC__)
#define DEKKO_UNROLLED
#else
#define DEKKO_UNROLLED _Pragma("GCC unroll 32")
#endif

/// Inlines all that a kernel calls, as GPU compilers do. g++ would leave large lambdas as calls,
/// and their sums in memory. Under the sanitizers it would only double the time to compile.
#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP) || defined(__SANITIZE_ADDRESS__)
#define DEKKO_FLAT_KERNEL KOKKOS_FUNCTION
#else
#define DEKKO_FLAT_KERNEL __attribute__((flatten))
#endif

/// For a lambda that g++ finds too long to inline by itself.
#define DEKKO_INLINE_LAMBDA __attribute__((always_inline))

namespace dekko::kernel {

using namespace core;
// Lanes overload these.
using core::abs, core::floor, core::look_up, core::max, core::min, core::select, core::sqrt;

/// Four values that one instruction loads.
template <class T>
struct alignas(4 * sizeof(T)) Quad {
  T a, b, c, d;
};

/// Made once, so that a round's key is only a load.
using PhiloxKeys = Kokkos::Array<RoundKey, philox_rounds>;

}  // namespace dekko::kernel

#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)
#include "kernel/lanes/gpu/memory.hpp"
#else
#include "kernel/lanes/cpu/memory.hpp"
#endif

namespace dekko::kernel {

inline constexpr int block_width = wave_width / for_each_workers;

/// A value that is uniform, in a way that a GPU's compiler can see. If nvcc doubts one branch
/// around an operation across the lanes, it guards all those of the kernel and uses no scalar
/// register.
DEKKO_INLINE bool uniform(bool condition) {
  return on_gpu ? any(splat(+condition) != 0) : condition;
}
DEKKO_INLINE int uniform(int value) { return on_gpu ? broadcast(splat(value), 0) : value; }
DEKKO_INLINE float uniform(float value) { return bit_cast<float>(uniform(bit_cast<int>(value))); }

/// For a span that a hot loop indexes. nvcc would add up its offsets anew each time, in 64 bits.
template <class T>
DEKKO_INLINE Span<T> precomputed(Span<T> span) {
#if defined(__CUDA_ARCH__) && !defined(DEKKO_CHECK_BOUNDS)
  asm("" : "+l"(span));
#endif
  return span;
}

/// Scalar code: `prefetch` for n elements.
template <class T>
DEKKO_INLINE void prefetch_lines(Span<T> values, int n) {
  for (int byte = 0; prefetches && byte < n * int{sizeof(T)}; byte += 64)
    prefetch(span_cast<const std::byte>(values) + byte);
}

template <class T>
DEKKO_INLINE auto load(Span<T> from, int first, Mask mask) {
  if constexpr (on_gpu) {
    return mask ? from[first + lane_index()] : std::remove_const_t<T>{};
  } else {
    return load(from + first, mask);
  }
}
template <class T>
DEKKO_INLINE auto load_front(Span<T> from, int first, Mask leading) {
  if constexpr (on_gpu) {
    return load(from, first, leading);
  } else {
    return load_front(from + first, leading);
  }
}

DEKKO_INLINE int count(Mask mask) { return popcount(ballot(mask)); }

/// `if_set` or `otherwise`, lane by lane. Also takes a bool and scalars.
template <class Condition, class T>
DEKKO_INLINE T select(Condition condition, T if_set, T otherwise) {
  return condition ? if_set : otherwise;
}

DEKKO_INLINE Mask no_lanes() { return Mask{}; }
DEKKO_INLINE Mask all_lanes() { return !no_lanes(); }

/// The lanes whose element `first + lane` lies before `end`.
DEKKO_INLINE Mask lanes_before(int first, int end) { return lane_index() < end - first; }

/// The lanes of those of `for_each_workers` whose scalar code has found a condition true.
DEKKO_INLINE Mask workers_where(bool condition) {
  return lane_index() < (condition ? +for_each_workers : 0);
}

DEKKO_INLINE bool any_worker(bool condition) { return uniform(condition); }

/// Covers elements 0 to n with calls of f(first, live): lane i has element first + i, if it is
/// live.
template <class F>
DEKKO_INLINE void for_each_step(int n, const F& f) {
  DEKKO_ROLLED
  for (int first = 0; first < n; first += wave_width) f(first, lanes_before(first, n));
}

/// The same with calls of f(first, live, fetch(first, live)). A GPU fetches a step ahead, or
/// several `Steps` at once if they are short, so that it seldom waits for memory. So `fetch` may
/// get no live lane, and must not depend on an earlier `f`.
template <int Steps = 1, class Fetch, class F>
DEKKO_INLINE void for_each_fetched_step(int n, const Fetch& fetch, const F& f) {
  if constexpr (on_gpu && Steps > 1) {
    DEKKO_ROLLED
    for (int begin = 0; begin < n; begin += Steps * wave_width) {
      Kokkos::Array<decltype(fetch(0, Mask{})), Steps> fetched;
      DEKKO_UNROLLED
      for (int k = 0, first = begin; k < Steps; ++k, first += wave_width)
        fetched[k] = fetch(first, lanes_before(first, n));
      DEKKO_UNROLLED
      for (int k = 0, first = begin; k < Steps; ++k, first += wave_width)
        f(first, lanes_before(first, n), fetched[k]);
    }
  } else if constexpr (on_gpu) {
    auto next = fetch(0, lanes_before(0, n));
    for_each_step(n, [&](int first, Mask live) {
      const auto own = next;
      next = fetch(first + wave_width, lanes_before(first + wave_width, n));
      f(first, live, own);
    });
  } else {
    for_each_step(
        n, [&](int first, Mask live) DEKKO_INLINE_LAMBDA { f(first, live, fetch(first, live)); });
  }
}

/// Inclusive.
DEKKO_INLINE Ints prefix_sum(Ints value) {
  for (int by = 1; by < wave_width; by *= 2) {
#if defined(__CUDA_ARCH__)
    // The shuffle tells which lanes have a source.
    asm volatile(
        "{ .reg .pred p; .reg .b32 x; shfl.sync.up.b32 x|p, %0, %1, 0, -1; @p add.s32 %0, %0, x; }"
        : "+r"(value)
        : "r"(by));
#else
    value += shift_up(value, by, 0);
#endif
  }
  return value;
}

/// Inclusive, of values >= 0.
DEKKO_INLINE Ints prefix_max(Ints value) {
  for (int by = 1; by < wave_width; by *= 2) {
#if defined(__CUDA_ARCH__)
    value = max(value, __shfl_up_sync(~0U, value, by));  // A lane with no source gets its own.
#else
    value = max(value, shift_up(value, by, 0));
#endif
  }
  return value;
}

/// For each lane, the number of set lanes below it.
DEKKO_INLINE Ints set_before(Mask mask) {
  if constexpr (on_gpu) {
    return splat(popcount(ballot(mask) & ~(~decltype(ballot(mask)){} << for_each_worker())));
  } else {
    return prefix_sum(one_if(mask)) - one_if(mask);
  }
}

DEKKO_INLINE int last_lane(Ints value) { return broadcast(value, wave_width - 1); }
DEKKO_INLINE int reduce_sum(Ints value) { return last_lane(prefix_sum(value)); }

/// Calls f(lane), uniformly, for each set lane in rising order.
template <class F>
DEKKO_INLINE void for_each_lane(Mask mask, const F& f) {
  DEKKO_ROLLED
  for (auto bits = ballot(mask); bits != 0; bits &= bits - 1) f(lowest_bit(bits));
}

/// For each of n values, `carry` plus the sum of those before it. The arrays may be the same, and
/// need `lane_padding`. `Steps` is as in `for_each_fetched_step`.
template <int Steps>
DEKKO_INLINE void exclusive_scan_in_wave(Span<const int> values, Span<int> sums, int n, int carry) {
  const auto fetch = [&](int first, Mask live) { return load(values, first, live); };
  const auto scan = [&](int first, Mask live, Ints value) {
    const Ints sum = prefix_sum(value);
    store_front(sums + first, sum - value + carry, live);
    carry += last_lane(sum);
  };
  if constexpr (Steps > 1) {
    for_each_fetched_step<Steps>(n, fetch, scan);
  } else {
    for_each_step(n, [&](int first, Mask live) { scan(first, live, fetch(first, live)); });
  }
  sync_wave();
}
DEKKO_INLINE void exclusive_scan_in_wave(Span<int> values, int n, int carry) {
  exclusive_scan_in_wave<1>(values, values, n, carry);
}

/// The same from 0, for some hundred values. A GPU's lanes take several neighbours each, which
/// spares most shuffles. An odd number of them lie in different banks of on-chip memory.
DEKKO_INLINE void exclusive_scan_in_parts(Span<int> values, int n) {
  if constexpr (on_gpu) {
    constexpr int part = 5;
    int carry = 0;
    DEKKO_ROLLED
    for (int first = 0; first < n; first += part * wave_width) {
      const int begin = first + part * for_each_worker(), left = n - begin;
      const Span<int> own = values + begin;
      Kokkos::Array<int, part + 1> before{};
      for (int k = 0; k < part; ++k) before[k + 1] = before[k] + (k < left ? own[k] : 0);
      const Ints sum = prefix_sum(splat(before[part])) + carry;
      for (int k = 0; k < part; ++k) {
        if (k < left) own[k] = in_block(sum, 0) - before[part] + before[k];
      }
      carry = last_lane(sum);
    }
    sync_wave();
  } else {
    exclusive_scan_in_wave(values, n, 0);
  }
}

/// Covers elements `begin` to `end` of a list that lies in runs, with calls of f(first, live) in
/// which a live lane has the place first + lane. Element i is in the first run whose end exceeds i,
/// at i plus that run's shift, and `run` is that of `begin`. A last run ends at INT_MAX. A GPU's
/// wave spans several short runs, so there `first` differs between lanes. The last argument of f is
/// fetch(first, live), for which a GPU may go a step `Ahead`.
template <bool Ahead, class Fetch, class F>
DEKKO_INLINE void for_each_step_in_runs(Span<const int> ends, Span<const int> shifts, int run,
                                        int begin, int end, const Fetch& fetch, const F& f) {
  int run_end = ends[run];
  const auto first_of = [&](int i) {
    if constexpr (on_gpu) {
      DEKKO_ROLLED
      while (run_end <= i + for_each_worker()) run_end = ends[++run];
    }
    return i + shifts[run];
  };
  if constexpr (on_gpu && Ahead) {
    if (begin >= end) return sync_wave();
    int next_first = first_of(begin);
    auto next = fetch(next_first, lanes_before(begin, end));
    DEKKO_ROLLED
    for (int i = begin; i < end; i += wave_width) {
      const int first = next_first;
      const auto own = next;
      next_first = first_of(i + wave_width);
      next = fetch(next_first, lanes_before(i + wave_width, end));
      f(first, lanes_before(i, end), own);
    }
  } else {
    DEKKO_ROLLED
    for (int i = begin; i < end;) {
      // A GPU's idle lanes fetch the last element again, which takes less than to mask them.
      const int stop = on_gpu ? end : ends[run];
      const int first = first_of(on_gpu ? min(i, end - 1 - for_each_worker()) : i);
      const Mask live = lanes_before(i, stop);
      f(first, live, fetch(first, on_gpu ? all_lanes() : live));
      i = on_gpu ? i + wave_width : min(i + wave_width, stop);
      if constexpr (!on_gpu) run += i == stop ? 1 : 0;
    }
  }
  sync_wave();
}

/// core::to_ordered of each lane.
DEKKO_INLINE Ints ordered_bits(Floats x) {
  const auto bits = bit_cast<Ints>(x);
  return bits ^ ((bits >> 31) & INT_MAX);
}

DEKKO_INLINE Words as_words(Ints x) { return bit_cast<Words>(x); }
DEKKO_INLINE Ints as_ints(Words x) { return bit_cast<Ints>(x); }
DEKKO_INLINE Ints as_ints(Floats x) { return bit_cast<Ints>(x); }
DEKKO_INLINE Words splat_word(std::uint32_t x) { return Words{} + x; }

/// A word less 2^31, which AVX2 can convert.
DEKKO_INLINE Ints centred(Words x) { return as_ints(x ^ 0x80000000U); }

struct DoublePair {
  Doubles first, second;
};
/// The first two doubles of records[index].
template <class T>
DEKKO_INLINE DoublePair gather_pairs(Span<T> records, Ints index) {
  static_assert(alignof(T) >= alignof(Quad<float>));
  constexpr int stride = sizeof(T) / (2 * sizeof(double));
  const Quad<Floats> words = gather_words(span_cast<const Quad<float>>(records), stride * index);
  return {from_words(as_ints(words.b), as_ints(words.a)),
          from_words(as_ints(words.d), as_ints(words.c))};
}

/// (word + 1/2) / 2^32, exactly.
DEKKO_INLINE Doubles uniform_of(Words word) {
  return (to_double(centred(word)) + (0x1p31 + 0.5)) * 0x1p-32;
}

/// As in math.hpp, for a Span and for lanes too.
template <class Table, class Real>
DEKKO_INLINE Real look_up(Table table, Real index) {
  if constexpr (std::is_same_v<Real, double>) {
    return table[static_cast<int>(index)];
  } else {
    return gather_doubles(to_int(index), [table](int i) { return table[i]; });
  }
}

DEKKO_INLINE bool any_in_block(bool mask) { return mask; }

DEKKO_INLINE double block_max(const Doubles& x) { return -block_min(0. - x); }

}  // namespace dekko::kernel

/// So that one formula, written with math.hpp, serves scalars and lanes.
namespace dekko::core {
// NOLINTNEXTLINE(misc-unused-using-decls)
using kernel::abs, kernel::floor, kernel::look_up, kernel::max, kernel::min, kernel::select,
    kernel::sqrt;
}  // namespace dekko::core
