/// The parts of the kernel layer that clustering uses.
#include <gtest/gtest.h>

#include <numeric>

#include "core/special_functions.hpp"
#include "dekko/core/random.hpp"
#include "kernel/ordered_sum.hpp"
#include "kernel/sort.hpp"
#include "kernel/workspace.hpp"

namespace dekko::kernel {
namespace {

template <class Error>
long double worst(double low, double high, const Error& error) {
  RandomStream random(3, 0);
  long double largest = 0;
  for (int i = 0; i < 100'000; ++i) {
    largest = std::max(largest, std::abs(error(random.uniform(low, high))));
  }
  return largest;
}

TEST(SpecialFunctions, KeepTheirStatedErrors) {
  for (const double range : {1., 708.}) {
    EXPECT_LT(worst(-range, range, [](double x) { return cosh(x) / coshl(x) - 1; }), 5e-16);
    EXPECT_LT(worst(-range, range, [](double x) { return sinh(x) / sinhl(x) - 1; }), 1e-15);
    EXPECT_LT(worst(-range, range,
                    [](double x) { return (asinh(x) - asinhl(x)) / fmaxl(1, fabsl(asinhl(x))); }),
              1e-15);
  }
  EXPECT_LT(worst(0, 7, [](double x) { return erf(x) / erfl(x) - 1; }), 1e-15);
  const auto inverse_error = [](double z) {
    const double y = std::erf(z);
    const long double x = inverse_erf(y);
    const long double miss = x < 0.5 ? erfl(x) - y : (1.L - y) - erfcl(x);
    return miss * expl(x * x) / two_over_root_pi / x;
  };
  EXPECT_LT(worst(0, 5.8, inverse_error), 1e-14);
  EXPECT_EQ(inverse_erf(0.), 0);
  EXPECT_EQ(inverse_erf(1.), double_infinity);
}

struct Keyed {
  int value;
  int segment;

  DEKKO_INLINE int key() const { return value; }
};

struct Layout {
  Span<const int> offsets;

  DEKKO_INLINE Segment segment(int i) const { return {offsets[i], offsets[i + 1]}; }
  DEKKO_INLINE static int segment_of(const Keyed& item) { return item.segment; }
};

struct Lists {
  Lists() {
    RandomStream random(4, 0);
    for (const int length : {0, 1, 2, 17, 256, 257, 4096, 4097, 0, 9000}) {
      const int begin = offsets.back();
      for (int i = 0; i < length; ++i) {
        items.push_back({begin + i, static_cast<int>(offsets.size()) - 1});
        std::swap(items.back(), items[begin + random.below(i + 1)]);
      }
      offsets.push_back(begin + length);
    }
  }

  std::vector<int> offsets{0};
  std::vector<Keyed> items;
};

void expect_in_order(const std::vector<Keyed>& items) {
  for (int i = 0; i < std::ssize(items); ++i) ASSERT_EQ(items[i].value, i);
}

TEST(RankSort, OrdersSegmentsOfAnyLength) {
  const Lists lists;
  const ExecutionSpace exec;
  Workspace workspace(1 << 30);
  Buffer<Keyed> items(workspace, "items"), spare(workspace, "spare");
  Buffer<int> offsets(workspace, "offsets");
  const int n = lists.offsets.back();
  upload(exec, items, lists.items);
  const Span<const Keyed> sorted =
      rank_sort("sort", exec, items.span(), spare.reserve(exec, n), {n, 10, 9000},
                Layout{upload(exec, offsets, lists.offsets)});
  std::vector<Keyed> result;
  detail::copy_out(exec, result, view_of(sorted, n));
  exec.fence();
  expect_in_order(result);
}

TEST(RankSort, ThePassesOfAGpuAgree) {
  Lists lists;
  std::vector<Keyed> spare(lists.items.size());
  for (const auto& [run, block] : {std::pair{1, 256}, {256, 4096}, {4096, 65536}}) {
    const RankPass<Keyed, Layout> pass{
        span_of(lists.items), span_of(spare), run, block, {span_of(lists.offsets)}};
    for (int i = 0; i < std::ssize(spare); ++i) pass(i);
    lists.items.swap(spare);
  }
  expect_in_order(lists.items);
}

DEKKO_INLINE double term(int i) { return 1 / (i + 0.3); }

/// Entry n sums n + 1 terms, or every third of them.
struct SumList {
  View<double> sums, thirds;

  DEKKO_INLINE void operator()(int n) const { (*this)(n, OneWave()); }

  template <class Waves>
  DEKKO_INLINE void operator()(int n, const Waves& team) const {
    // More sums than a vector holds. A power of two scales each, which changes no digit.
    constexpr int copies = 11;
    const auto total = ordered_sum<copies>(team, n + 1, [](auto& sum, Ints i, Mask live) {
      for (int k = 0; k < copies; ++k)
        sum.add(k, to_double(one_if(live) << k) / (to_double(i) + 0.3));
    });
    constexpr SmallSet kinds{0b10001};
    ordered_sums_by_kind<Totals<1>>(
        team, n + 1, kinds, [](int i) { return i; },
        [](int i) { return i % 3 == 0   ? 4
                           : i % 3 == 1 ? 0
                                        : 64; },
        [](Totals<1>& sum, int i) { sum[0] += term(i); },
        [&](int kind, const Totals<1>& sum) {
          if (kind == 4) thirds(n) = sum[0];
        });
    if (team.leads()) sums(n) = total[n % copies] / (1 << n % copies);
  }
};

double sum_in_stated_order(int n, int step) {
  std::vector<double> stripes(ordered_stripes);
  for (int i = 0; i < n; i += step) stripes[i / ordered_block % ordered_stripes] += term(i);
  for (int width = ordered_stripes / 2; width > 0; width /= 2) {
    for (int i = 0; i < width; ++i) stripes[i] = stripes[2 * i] + stripes[2 * i + 1];
  }
  return stripes[0];
}

template <class Launch>
void expect_stated_order(const Launch& launch) {
  const View<double> all("sums", 300), every_third("thirds", 300);
  launch(300, SumList{all, every_third});
  std::vector<double> sums, thirds;
  detail::copy_out(ExecutionSpace(), sums, all);
  detail::copy_out(ExecutionSpace(), thirds, every_third);
  ExecutionSpace().fence();
  for (int n = 0; n < 300; ++n) {
    ASSERT_EQ(sums[n], sum_in_stated_order(n + 1, 1)) << n;
    ASSERT_EQ(thirds[n], sum_in_stated_order(n + 1, 3)) << n;
  }
}

TEST(OrderedSum, AddsInTheStatedOrder) {
  expect_stated_order(
      [](int n, const SumList& sum) { launch_waves("sum", ExecutionSpace(), n, sum); });
}

TEST(OrderedSum, ATeamKeepsThatOrder) {
  constexpr int threads = waves_per_team * wave_width;
  expect_stated_order(
      [](int n, const SumList& sum) { launch_teams<threads>("sum", ExecutionSpace(), n, sum); });
}

}  // namespace
}  // namespace dekko::kernel
