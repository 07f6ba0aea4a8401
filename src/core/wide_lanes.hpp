/// More kinds of lanes (lanes.hpp): Words are unsigned and wrap, and Doubles are float64.
/// Comparing Doubles gives a DoubleMask. Each backend's header provides, with the same meaning:
///
///     as_mask(double_mask)             the Mask of the same lanes
///     to_double, to_float, to_int      conversions; to_int truncates
///     high_word, low_word, from_words  the halves of a double's bits
///     floor, and what math.hpp's templates need
///     philox_lanes(counter, keys)      a block of Philox in each lane
///     load_whole(p), store_whole(p, x) p[lane] in all lanes
///     load_doubles(p, n)               p[lane] widened, or 0 from lane n on, which reads nothing
///     gather_doubles(index, f)         f(index), for a scalar function f
///     store_first(p, value, n)         p[lane] = value, narrowed, below lane n; writes no more
///
/// The *rough* operations on Floats are the fastest that the hardware has. Their bits differ
/// between backends, so only a result that is guarded by an error bound may depend on them.
///
///     rough_fma(a, b, c)               a b + c, fused or not
///     rough_quotient(a, b)             within 1.5 * 2^-23, relative, far from under- and overflow
///     rough_sqrt(x)                    within 2^-23, likewise
#pragma once

#include "core/lanes.hpp"
#include "dekko/core/random.hpp"

namespace dekko::core {

/// Made once, so that a round's key is only a load.
using PhiloxKeys = Kokkos::Array<RoundKey, philox_rounds>;

}  // namespace dekko::core

#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)
#include "core/wide_lanes_gpu.hpp"
#else
#include "core/wide_lanes_cpu.hpp"
#endif

namespace dekko::core {

DEKKO_INLINE Words as_words(Ints x) { return bit_cast<Words>(x); }
DEKKO_INLINE Ints as_ints(Words x) { return bit_cast<Ints>(x); }
DEKKO_INLINE Words splat_word(std::uint32_t x) { return Words{} + x; }
DEKKO_INLINE Mask no_lanes() { return Mask{}; }

/// A word less 2^31, which AVX2 can convert.
DEKKO_INLINE Ints centred(Words x) { return as_ints(x ^ 0x80000000U); }

/// (word + 1/2) / 2^32, exactly.
DEKKO_INLINE Doubles uniform_of(Words word) {
  return (to_double(centred(word)) + (0x1p31 + 0.5)) * 0x1p-32;
}

/// c0 + x (c1 + x (c2 + ...)), with rough_fma.
DEKKO_INLINE Floats rough_horner(Floats /*x*/, float last) { return splat(last); }
template <class... Rest>
DEKKO_INLINE Floats rough_horner(Floats x, float first, float second, Rest... rest) {
  return rough_fma(x, rough_horner(x, second, rest...), splat(first));
}

}  // namespace dekko::core
