/// More kinds of lanes (lanes.hpp): Words are unsigned and wrap, and Doubles are float64.
/// Comparing Doubles gives a DoubleMask. Each backend's header provides, with the same meaning:
///
///     as_mask(double_mask)             the Mask of the same lanes
///     to_double, to_float, to_int      conversions; to_int truncates
///     high_word, low_word, from_words  the halves of a double's bits
///     blend(mask, a, b), only(mask, a) mask ? a : b and mask ? a : 0, without testing the mask
///     but(mask, except)                mask & !except, likewise
///     count_if(n, mask)                n += one_if(mask), in one instruction
///     with_sign_of(size, sign)         for a positive size
///     floor, and what math.hpp's templates need
///     philox_lanes(keys, counters...)  turns each into its block; several overlap their rounds
///     load_whole(p), store_whole(p, x) p[lane] in all lanes
///     load_doubles(p, n)               p[lane] widened, or 0 from lane n on, which reads nothing
///     load_doubles(p, first, end)      the same of p + first and end - first, with less addressing
///     prefetch_bytes(p, bytes)         a hint that up to 4 KiB will be read soon
///     gather_doubles(index, f)         f(index), for a scalar function f
///     store_first(p, value, n)         p[lane] = value, narrowed, below lane n; writes no more
///     store_first(p, value, first, end)
///                                      the same of p + first and end - first
///
/// The *rough* operations on Floats are the fastest that the hardware has. Their bits differ
/// between backends, so only a result that is guarded by an error bound may depend on them.
///
///     rough_fma(a, b, c)               a b + c, fused or not
///     rough_quotient(a, b)             within 1.5 * 2^-23, relative, far from under- and overflow
///     rough_sqrt(x)                    within 2^-23, likewise
///     rough_max(a, b)                  either of them if one is NaN
///     rough_uniform(word)              (word + 1/2) / 2^32, within 2^-23, relative
#pragma once

#include "dekko/core/random.hpp"
#include "kernel/lanes.hpp"

namespace dekko::core {

/// Made once, so that a round's key is only a load.
using PhiloxKeys = Kokkos::Array<RoundKey, philox_rounds>;

}  // namespace dekko::core

#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)
#include "kernel/wide_lanes_gpu.hpp"
#else
#include "kernel/wide_lanes_cpu.hpp"
#endif

namespace dekko::core {

DEKKO_INLINE Words as_words(Ints x) { return bit_cast<Words>(x); }
DEKKO_INLINE Ints as_ints(Words x) { return bit_cast<Ints>(x); }
DEKKO_INLINE Words splat_word(std::uint32_t x) { return Words{} + x; }
DEKKO_INLINE Mask no_lanes() { return Mask{}; }
DEKKO_INLINE Mask all_lanes() { return !no_lanes(); }

/// A word less 2^31, which AVX2 can convert.
DEKKO_INLINE Ints centred(Words x) { return as_ints(x ^ 0x80000000U); }

/// (word + 1/2) / 2^32, exactly.
DEKKO_INLINE Doubles uniform_of(Words word) {
  return (to_double(centred(word)) + (0x1p31 + 0.5)) * 0x1p-32;
}

}  // namespace dekko::core
