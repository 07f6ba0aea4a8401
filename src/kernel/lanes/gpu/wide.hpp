/// Doubles and Words on a GPU. See kernel/lanes.hpp, and include that.
#pragma once

#include <cstdint>

#include "kernel/lanes/gpu/wave.hpp"

namespace dekko::kernel {

using Words = std::uint32_t;
using Doubles = double;
using DoubleMask = bool;

DEKKO_INLINE bool as_mask(bool mask) { return mask; }
DEKKO_INLINE double to_double(int x) { return x; }
DEKKO_INLINE double to_double(float x) { return x; }
DEKKO_INLINE float to_float(double x) { return static_cast<float>(x); }
DEKKO_INLINE int to_int(double x) { return static_cast<int>(x); }

template <class T>
DEKKO_INLINE T blend(bool mask, T if_set, T otherwise) {
  return mask ? if_set : otherwise;
}
DEKKO_INLINE int only(bool mask, int value) { return mask ? value : 0; }
DEKKO_INLINE bool but(bool mask, bool except) { return mask && !except; }
DEKKO_INLINE Words append_sign(Words word, float x) { return word << 1 | bit_cast<Words>(x) >> 31; }

/// nvcc would add and then select.
DEKKO_INLINE void count_if(int& n, bool mask) {
#if defined(__CUDA_ARCH__)
  asm("{ .reg .pred p; setp.ne.s32 p, %1, 0; @p add.s32 %0, %0, 1; }"
      : "+r"(n)
      : "r"(one_if(mask)));
#else
  n += one_if(mask);
#endif
}

DEKKO_INLINE void set_unless(int& word, int bits, bool mask) {
#if defined(__CUDA_ARCH__)
  asm("{ .reg .pred p; setp.eq.s32 p, %2, 0; @p or.b32 %0, %0, %1; }"
      : "+r"(word)
      : "r"(bits), "r"(one_if(mask)));
#else
  word |= mask ? 0 : bits;
#endif
}

DEKKO_INLINE int count_bits(int word) { return popcount(static_cast<unsigned>(word)); }

DEKKO_INLINE float with_sign_of(float size, float sign) { return ::copysignf(size, sign); }

DEKKO_INLINE int high_word(double x) { return static_cast<int>(bit_cast<std::int64_t>(x) >> 32); }
DEKKO_INLINE int low_word(double x) { return static_cast<int>(bit_cast<std::int64_t>(x)); }
DEKKO_INLINE double from_words(int high, int low) {
  return bit_cast<double>(std::uint64_t{static_cast<Words>(high)} << 32 | static_cast<Words>(low));
}

/// Left to itself, nvcc adds a zero to each product's high word: a third of Philox's instructions.
struct MultiplyInOneStep {
  DEKKO_INLINE WideProduct<Words> operator()(Words x, Words by) const {
#if defined(__CUDA_ARCH__)
    WideProduct<Words> product;
    asm("{ .reg .u64 p; mul.wide.u32 p, %2, %3; mov.b64 {%0, %1}, p; }"
        : "=r"(product.low), "=r"(product.high)
        : "r"(x), "r"(by));
    return product;
#else
    return MultiplyWide{}(x, by);
#endif
  }
};

template <class... Blocks>
DEKKO_INLINE void philox_lanes(const PhiloxKeys& keys, Blocks&... x) {
  // Much of the first rounds is the same for all blocks, which the compiler can see.
  constexpr int shared_rounds = 2;
  for (int round = 0; round < shared_rounds; ++round)
    (philox_round(x, keys[round], MultiplyWide{}), ...);
  for (int round = shared_rounds; round < philox_rounds; ++round) {
    (philox_round(x, keys[round], MultiplyInOneStep{}), ...);
  }
}

/// x where it is wanted, and else 1. A GPU takes a slow path to divide 0, or for its root.
template <class Real>
DEKKO_INLINE Real one_unless(bool wanted, Real x) {
  x = wanted ? x : 1;
#if defined(__CUDA_ARCH__)
  // Or nvcc sees that the result for 1 is not used, and goes back to x.
  if constexpr (std::is_same_v<Real, double>) {
    asm("" : "+d"(x));
  } else {
    asm("" : "+f"(x));
  }
#endif
  return x;
}

template <class Real>
DEKKO_INLINE Real quotient_where(bool defined, Real a, Real b) {
  const bool divides = defined & !(a == 0);
  const Real quotient = one_unless(divides, a) / one_unless(divides, b);
  return divides ? quotient : 0;
}

DEKKO_INLINE double root_of_positive(double x) {
  const double root = sqrt(one_unless(x > 0, x));
  return x > 0 ? root : 0;
}

template <class F>
DEKKO_INLINE double gather_doubles(int index, const F& f) {
  return f(index);
}

DEKKO_INLINE float approx_max(float a, float b) { return ::fmaxf(a, b); }
DEKKO_INLINE float approx_fma(float a, float b, float c) { return ::fmaf(a, b, c); }

DEKKO_INLINE float approx_uniform(Words word) {
  return approx_fma(static_cast<float>(word), 0x1p-32F, 0x1p-33F);
}

DEKKO_INLINE float approx_quotient(float a, float b) {
#if defined(__CUDA_ARCH__)
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(b));
  return a * b;
#else
  return a / b;
#endif
}

DEKKO_INLINE float approx_sqrt(float x) {
#if defined(__CUDA_ARCH__)
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return sqrt(x);
#endif
}

DEKKO_INLINE float approx_inverse_sqrt(float x) {
#if defined(__CUDA_ARCH__)
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return 1 / sqrt(x);
#endif
}

}  // namespace dekko::kernel
