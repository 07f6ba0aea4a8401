// Only x86 has a portable way to flush denormal numbers, as -ffast-math does at a program's start.
#if defined(__SSE2__)
#include <gtest/gtest.h>
#include <xmmintrin.h>

#include <limits>

#include "kernel/launch.hpp"

namespace dekko::kernel {
namespace {

float half_of_smallest_normal() {
  const volatile float smallest = std::numeric_limits<float>::min();
  return smallest / 2;
}

/// In a kernel.
std::vector<float> halves_of(float value) {
  const ExecutionSpace exec;
  const View<float> halves("halves", 64);
  const Span<float> to = span_of(halves);
  Kokkos::parallel_for(
      "halve", range_policy(exec, 64), KOKKOS_LAMBDA(int i) { to[i] = value / 2; });
  std::vector<float> found;
  detail::copy_out(exec, found, halves);
  exec.fence();
  return found;
}

TEST(Denormals, KernelsKeepThemInAProgramThatFlushesThem) {
  const std::vector<float> right(64, half_of_smallest_normal());
  const unsigned own = _mm_getcsr();
  _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
  const std::vector<float> found = halves_of(std::numeric_limits<float>::min());
  const volatile float callers = half_of_smallest_normal();
  _mm_setcsr(own);
  EXPECT_GT(right[0], 0);
  EXPECT_EQ(found, right);
  EXPECT_EQ(callers, 0) << "the program has lost its own setting";
}

}  // namespace
}  // namespace dekko::kernel
#endif
